// go-zookeeper's Lock under the workloads of src/cli/bench, step for step, with a goroutine for each task.
// It reads an order as one line of JSON, and answers with another. See Order in catalog.ts.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

const (
	depthCheckEvery = 16
	joinSingly      = 200
	longLived       = 4
)

type order struct {
	Step, Kind, Address, Directory, Pattern string
	Sessions, Waiters, Tasks                int
	HoldMs, DurationMs, LeadInMs            float64
}

type answer map[string]interface{}

// A job is one workload on open sessions. Whatever is still going on at its end stops with the sessions.
type job struct {
	order
	conns   []*zk.Conn
	slice   func(*window) answer
	failed  chan error
	closed  chan struct{}
	referee sync.Mutex
	isHeld  bool
	last    int64
}

// A window opens with the first event after the lead-in.
type window struct {
	opensAt, openedAt time.Time
	length            time.Duration
}

func (w *window) isOpen(now time.Time) bool {
	if w.openedAt.IsZero() && now.After(w.opensAt) {
		w.openedAt = now
	}
	return !w.openedAt.IsZero() && now.After(w.openedAt)
}

func (w *window) isOver(now time.Time) bool { return w.isOpen(now) && now.Sub(w.openedAt) >= w.length }

func millis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	out.Encode(answer{"version": os.Args[1]})
	var j *job
	for {
		var o order
		if in.Decode(&o) != nil {
			return
		}
		if o.Step == "slice" {
			w := &window{opensAt: time.Now().Add(millis(o.LeadInMs)), length: millis(o.DurationMs)}
			out.Encode(j.unlessFailed(func() answer { return j.slice(w) }))
			continue
		}
		if j != nil {
			j.close()
			j = nil
		}
		if o.Step == "close" {
			out.Encode(answer{})
			continue
		}
		j = &job{order: o, failed: make(chan error, 1), closed: make(chan struct{}), last: -1}
		out.Encode(j.unlessFailed(j.open))
	}
}

func (j *job) unlessFailed(work func() answer) answer {
	done := make(chan answer, 1)
	go func() { done <- work() }()
	select {
	case err := <-j.failed:
		return answer{"error": err.Error()}
	case result := <-done:
		if len(j.failed) > 0 {
			return answer{"error": (<-j.failed).Error()}
		}
		return result
	}
}

// goesOn reports an error, and says whether the job is still on.
func (j *job) goesOn(err error) bool {
	if err != nil {
		select {
		case j.failed <- err:
		default:
		}
	}
	select {
	case <-j.closed:
		return false
	default:
		return err == nil
	}
}

func (j *job) open() answer {
	servers := strings.Split(j.Address, ",")
	for session := 0; session < j.Sessions; session++ {
		conn, events, err := zk.Connect([]string{servers[session%len(servers)]}, 30*time.Second, zk.WithLogInfo(false))
		if !j.goesOn(err) {
			return nil
		}
		j.conns = append(j.conns, conn)
		for (<-events).State != zk.StateHasSession {
		}
	}
	map[string]func(){"handoff": j.handoff, "cycles": j.cycles, "paths": j.paths}[j.Kind]()
	return answer{}
}

func (j *job) close() {
	close(j.closed)
	var closing sync.WaitGroup
	for _, conn := range j.conns {
		closing.Add(1)
		go func(conn *zk.Conn) { conn.Close(); closing.Done() }(conn)
	}
	closing.Wait()
}

func (j *job) newLock(session int, path string) *zk.Lock {
	return zk.NewLock(j.conns[session], path, zk.WorldACL(zk.PermAll))
}

// Only the holder touches a queue's results, and enter and leave order one holder's writes before the next's reads.
func (j *job) enter(lock *zk.Lock) error {
	number := reflect.ValueOf(lock).Elem().FieldByName("seq").Int() // The library does not export it.
	j.referee.Lock()
	defer j.referee.Unlock()
	if j.isHeld {
		return fmt.Errorf("node %d was granted while the lock was held", number)
	}
	if number <= j.last {
		return fmt.Errorf("node %d was granted out of turn", number)
	}
	j.isHeld, j.last = true, number
	return nil
}

func (j *job) leave() {
	j.referee.Lock()
	defer j.referee.Unlock()
	j.isHeld = false
}

func (j *job) countAt(session int) int {
	_, stat, err := j.conns[session].Exists(j.Directory)
	if !j.goesOn(err) {
		return 0
	}
	return int(stat.NumChildren)
}

// Between slices, the last holder keeps the lock and waits for the next window.
func (j *job) handoff() {
	var samplesMs []float64
	var depths []int
	var joined, released, local, releasedBy int
	var releasedAt time.Time
	var w *window
	windows, answers := make(chan *window), make(chan answer)
	var hold func(session int)
	join := func() int {
		session := joined % j.Sessions
		joined++
		go hold(session)
		return session
	}
	hold = func(session int) {
		lock := j.newLock(session, j.Directory)
		err := lock.Lock()
		now := time.Now()
		if !j.goesOn(err) || !j.goesOn(j.enter(lock)) {
			return
		}
		if w != nil {
			if w.isOpen(now) && !releasedAt.IsZero() {
				samplesMs = append(samplesMs, now.Sub(releasedAt).Seconds()*1000)
				if session == releasedBy {
					local++
				}
			}
			join()
			if w.isOver(now) && len(samplesMs) > 0 {
				answers <- answer{"samplesMs": samplesMs, "depths": depths, "local": local}
				w = nil
			}
		}
		if w == nil {
			select {
			case w = <-windows:
				samplesMs, depths, local, released = []float64{}, []int{}, 0, 0
			case <-j.closed:
				return
			}
		}
		time.Sleep(millis(j.HoldMs))
		checksDepth := released%depthCheckEvery == 1
		released++
		if checksDepth {
			depths = append(depths, j.countAt(session)-1)
		}
		releasedBy, releasedAt = session, time.Time{}
		if !checksDepth {
			releasedAt = time.Now()
		}
		j.leave()
		j.goesOn(lock.Unlock())
	}
	for joined <= j.Waiters && j.goesOn(nil) {
		session := join()
		if joined > joinSingly && joined <= j.Waiters && session != j.Sessions-1 {
			continue
		}
		for j.countAt(session) < joined && j.goesOn(nil) {
		}
	}
	j.slice = func(next *window) answer { windows <- next; return <-answers }
}

// rate has each task take turns until the window is over. A turn calls count when it is granted.
func (j *job) rate(turn func(task int, count func()) bool) {
	j.slice = func(w *window) answer {
		var meter sync.Mutex
		var counted, perSecond float64
		count := func() {
			meter.Lock()
			defer meter.Unlock()
			if now := time.Now(); perSecond == 0 && w.isOpen(now) {
				counted++
				if w.isOver(now) {
					perSecond = counted / now.Sub(w.openedAt).Seconds()
				}
			}
		}
		isRunning := func() bool { meter.Lock(); defer meter.Unlock(); return perSecond == 0 }
		var tasks sync.WaitGroup
		for task := 0; task < j.Tasks; task++ {
			tasks.Add(1)
			go func(task int) {
				defer tasks.Done()
				for isRunning() && turn(task, count) {
				}
			}(task)
		}
		tasks.Wait()
		return answer{"value": perSecond}
	}
}

func (j *job) cycles() {
	j.rate(func(task int, count func()) bool {
		lock := j.newLock(task%j.Sessions, j.Directory)
		if !j.goesOn(lock.Lock()) || !j.goesOn(j.enter(lock)) {
			return false
		}
		count()
		j.leave()
		return j.goesOn(lock.Unlock())
	})
}

// The names are those of pathsOf in src/cli/bench/paths.ts.
func (j *job) paths() {
	turns, thrice := make([]int, j.Tasks), make([]int, j.Tasks)
	j.rate(func(task int, count func()) bool {
		number := turns[task]
		turns[task]++
		kind := j.Pattern[(task+number)%len(j.Pattern)]
		if kind == 't' {
			number = thrice[task] / 3
			thrice[task]++
		} else if kind == 'l' {
			number %= longLived
		}
		lock := j.newLock(0, fmt.Sprintf("%s/%d-%c%d", j.Directory, task, kind, number))
		if !j.goesOn(lock.Lock()) {
			return false
		}
		count()
		return j.goesOn(lock.Unlock())
	})
}
