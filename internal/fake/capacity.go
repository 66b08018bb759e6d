package fake

import (
	"slices"
	"sync"
	"time"
)

// maxQueueWait is Cassandra's native_transport_timeout. A request that would wait
// longer is answered Overloaded at that time, and does not run.
const maxQueueWait = 12 * time.Second

// Capacity is how fast a node works: on Threads requests at a time, first come
// first served, whether or not their clients still wait. The zero value has no limit.
//
// Handlers still run when their request arrives. It is the reply that waits.
type Capacity struct {
	Threads int
	Each    time.Duration // the time on a thread of one login, or of one statement
	PerMiB  time.Duration // more, by the size of a request and of its reply
}

// SetCapacity replaces [Config.Capacity] for the requests that the node has yet to receive.
func (n *Node) SetCapacity(c Capacity) { n.requests.setCapacity(c) }

// SetLogins replaces [Config.Logins] in the same way.
func (n *Node) SetLogins(c Capacity) { n.logins.setCapacity(c) }

// Backlog returns how long a request that arrived now would wait for a thread.
func (n *Node) Backlog() time.Duration { return n.requests.wait() }

// FillBacklog gives the node work from other clients, until [Node.Backlog] is at least d.
// It does nothing to a node whose capacity has no limit.
func (n *Node) FillBacklog(d time.Duration) { n.requests.fill(d) }

// workQueue keeps no requests, only the time at which each thread will have done its share.
type workQueue struct {
	mu       sync.Mutex
	capacity Capacity
	freeAt   []time.Time // by thread, earliest first
}

func (q *workQueue) setCapacity(c Capacity) {
	q.mu.Lock()
	defer q.mu.Unlock()
	threads := max(c.Threads, 0)
	q.freeAt = append(make([]time.Time, threads), q.freeAt...)
	q.capacity, q.freeAt = c, q.freeAt[len(q.freeAt)-threads:]
}

func (q *workQueue) clear() {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.freeAt)
}

func (q *workQueue) fill(d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	until := time.Now().Add(d)
	for i := 0; i < len(q.freeAt) && q.freeAt[i].Before(until); i++ {
		q.freeAt[i] = until
	}
}

func (q *workQueue) wait() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waitLocked()
}

func (q *workQueue) waitLocked() time.Duration {
	if len(q.freeAt) == 0 || q.freeAt[0].IsZero() {
		return 0
	}
	return max(0, time.Until(q.freeAt[0]))
}

// add queues a request of so many units of work and bytes, and returns how long it is until it is done.
func (q *workQueue) add(units, bytes int) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.freeAt) == 0 {
		return 0
	}
	took := q.waitLocked() + time.Duration(units)*q.capacity.Each + time.Duration(bytes)*q.capacity.PerMiB>>20
	done := time.Now().Add(took)
	at, _ := slices.BinarySearchFunc(q.freeAt[1:], done, time.Time.Compare)
	copy(q.freeAt, q.freeAt[1:at+1])
	q.freeAt[at] = done
	return took
}
