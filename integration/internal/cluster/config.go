package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	logConfigFile = "logback.xml"
	logConfig     = `<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss.SSS} %level %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <logger name="org.apache.cassandra.gms.Gossiper" level="INFO"/>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
`
)

// evenToken spaces a DC's nodes evenly round the ring. Each DC is shifted by
// its number, because no two nodes may share a token.
func evenToken(dcNumber, nodeNumber, nodesInDC int) string {
	offset := math.MaxUint64 / uint64(nodesInDC) * uint64(nodeNumber-1)
	return strconv.FormatInt(math.MinInt64+int64(offset)+int64(dcNumber), 10)
}

// settings returns the node's cassandra.yaml, sized for many nodes on few cores.
func (n *Node) settings() map[string]string {
	options := n.cluster.options
	settings := map[string]string{
		"cluster_name":    "cqlguard",
		"partitioner":     "org.apache.cassandra.dht.Murmur3Partitioner",
		"endpoint_snitch": "GossipingPropertyFileSnitch",
		"seed_provider": fmt.Sprintf("[{class_name: org.apache.cassandra.locator.SimpleSeedProvider, parameters: [{seeds: %q}]}]",
			strings.Join(n.seeds, ",")),
		"listen_address":        n.gossipIP(),
		"rpc_address":           n.directIP(),
		"broadcast_rpc_address": n.IP(),
		"num_tokens":            strconv.Itoa(max(1, options.VNodes)),
		"auto_bootstrap":        strconv.FormatBool(n.joins),
		"auto_snapshot":         "false",

		"commitlog_sync":               "periodic",
		"commitlog_sync_period":        "10s",
		"commitlog_segment_size":       "8MiB",
		"commitlog_total_space":        "128MiB",
		"concurrent_reads":             "8",
		"concurrent_writes":            "8",
		"concurrent_counter_writes":    "2",
		"concurrent_compactors":        "1",
		"memtable_flush_writers":       "1",
		"native_transport_max_threads": "64",
		"key_cache_size":               "4MiB",
		"counter_cache_size":           "0MiB",
	}
	if n.token != "" {
		settings["initial_token"] = strconv.Quote(n.token)
	}
	if options.QuickFailureDetection {
		settings["phi_convict_threshold"] = "5"
	}
	if options.Auth {
		settings["authenticator"] = "PasswordAuthenticator"
		settings["auth_read_consistency_level"] = "LOCAL_ONE" // logins survive a lost quorum
	}
	if options.TLS != nil {
		settings["client_encryption_options"] = fmt.Sprintf(
			"{enabled: true, optional: false, require_client_auth: %t, keystore: %q, truststore: %q, "+
				"ssl_context_factory: {class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}}",
			options.TLS.RequireClientCert, n.path("node.pem"), n.cluster.certificates.CAFile)
	}
	maps.Copy(settings, options.YAML)
	return settings
}

func (n *Node) writeConfig() error {
	if err := os.MkdirAll(n.path("triggers"), 0o755); err != nil {
		return err
	}
	if certificates := n.cluster.certificates; certificates != nil {
		if err := certificates.issueNode(n, n.cluster.options.TLS.DNSName); err != nil {
			return err
		}
	}
	var yaml []byte
	settings := n.settings()
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		yaml = fmt.Appendf(yaml, "%s: %s\n", key, settings[key])
	}
	return errors.Join(
		os.WriteFile(n.path("cassandra.yaml"), yaml, 0o644),
		os.WriteFile(n.path("rackdc.properties"), []byte("dc="+n.dc+"\nrack=r1\n"), 0o644),
	)
}

func (n *Node) javaArgs() ([]string, error) {
	c := n.cluster
	agents, _ := filepath.Glob(filepath.Join(c.jars, "jamm-*.jar"))
	if len(agents) == 0 {
		return nil, fmt.Errorf("jars are missing from %s: remove it to download them again", c.jars)
	}
	fileURL := func(name string) string { return (&url.URL{Scheme: "file", Path: n.path(name)}).String() }
	ringDelayMillis := 500
	if n.joins {
		// Peers must hear of a joining node before it streams, or it misses writes.
		ringDelayMillis = 3000
	}
	args := append(c.javaFlags(),
		"-javaagent:"+agents[0],
		fmt.Sprintf("-Xms%dM", c.options.HeapMiB), fmt.Sprintf("-Xmx%dM", c.options.HeapMiB), "-XX:MaxDirectMemorySize=512M",
		"-XX:+ExitOnOutOfMemoryError",
		"-Djdk.attach.allowAttachSelf=true",
		"-Dcassandra-foreground=yes",
		"-Dcassandra.config="+fileURL("cassandra.yaml"),
		"-Dcassandra-rackdc.properties="+fileURL("rackdc.properties"),
		"-Dcassandra.storagedir="+n.path("data"),
		"-Dcassandra.triggers_dir="+n.path("triggers"),
		"-Dcassandra.jmx.local.port="+n.jmxPort(),
		"-Dcassandra.ring_delay_ms="+strconv.Itoa(ringDelayMillis),
		// Cassandra's usual value, which would shrink with the ring delay. A peer
		// with no tokens yet is dropped after half of it in silence, seed or not.
		"-Dcassandra.gossip_quarantine_delay_ms=60000",
		// Without this, nodes that start together give up on each other.
		"-Dcassandra.allow_unsafe_join=true",
		"-Dcassandra.skip_wait_for_gossip_to_settle=0",
		"-Dcassandra.superuser_setup_delay_ms=0",
		"-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4",
		"-Dcassandra.shutdown_announce_in_ms=500",
	)
	if c.options.QuickFailureDetection {
		args = append(args, "-Dcassandra.fd_initial_value_ms=1000", "-Dcassandra.fd_max_interval_ms=1000")
	}
	if delay := c.options.ReadDelay; delay > 0 {
		args = append(args, fmt.Sprint("-Dcassandra.test.read_iteration_delay_ms=", delay.Milliseconds()))
	}
	return append(args, "org.apache.cassandra.service.CassandraDaemon"), nil
}
