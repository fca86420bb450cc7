// go-zookeeper's Lock behind the checker's lines. The argument "defaults" leaves out the event callback.
package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

var (
	conn *zk.Conn
	lock *zk.Lock
	held atomic.Bool
)

func onEvent(event zk.Event) {
	listens := len(os.Args) < 2 || os.Args[1] != "defaults"
	if listens && (event.State == zk.StateDisconnected || event.State == zk.StateExpired) && held.Swap(false) {
		fmt.Println("lost")
	}
}

func obey(words []string) (answer string, err error) {
	switch words[0] {
	case "connect":
		timeout, _ := time.ParseDuration(words[3] + "ms")
		var events <-chan zk.Event
		conn, events, err = zk.Connect([]string{words[1] + ":" + words[2]}, timeout, zk.WithEventCallback(onEvent))
		if err != nil {
			return "", err
		}
		for (<-events).State != zk.StateHasSession {
		}
		return fmt.Sprint("connected ", conn.SessionID()), nil
	case "lock":
		lock = zk.NewLock(conn, words[1], zk.WorldACL(zk.PermAll))
		err = lock.Lock()
		held.Store(err == nil)
		return "locked", err
	default:
		held.Store(false)
		return "unlocked", lock.Unlock()
	}
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		answer, err := obey(strings.Fields(lines.Text()))
		if err != nil {
			answer = "error " + err.Error()
		}
		fmt.Println(answer)
	}
}
