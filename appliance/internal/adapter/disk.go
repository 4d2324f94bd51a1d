package adapter

import (
	"sync"
	"time"
)

// stuckAfter is how long work may keep its turn. A share that hangs must not
// hold up the other folders.
const stuckAfter = 2 * time.Second

// diskTurns is shared by all connections, since each call that blocks on a disk
// takes an OS thread.
var diskTurns = make(chan struct{}, 2)

// OnDisk waits for a turn to do work that syncs files, and returns what ends it.
func OnDisk() (done func()) {
	diskTurns <- struct{}{}
	leave := sync.OnceFunc(func() { <-diskTurns })
	stuck := time.AfterFunc(stuckAfter, leave)
	return func() {
		stuck.Stop()
		leave()
	}
}
