// Package health tells a load balancer whether to send users to this server, and
// a supervisor whether to restart this process.
//
// A check that runs one query passes whenever it happens to reach a healthy process, or to
// run between failures. A [Monitor] instead evaluates the session's real calls and its
// quorum probe over time, so it is right both under load and when idle. It turns unhealthy
// quickly and recovers slowly, and more slowly after each relapse. Processes that share a
// port name one [Config.Group], and each then reports the worst state among them.
//
// Give [Monitor.Ready] or [Monitor.ServeAgent] to the balancer, [Monitor.Live] to
// the supervisor, and [Monitor.Status] to people. [Monitor.Check] and
// [Config.OnChange] fit other frameworks. None of them runs a query.
package health
