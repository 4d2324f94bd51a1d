package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	footprintInterval = 5 * time.Second
	// An interval with fewer bytes allocated than quietBytes is a quiet one, and
	// after burstBytes there is something to give back.
	quietBytes, burstBytes = 256 << 10, 4 << 20
	// headroom is the least garbage that is worth a collection.
	headroom = 16 << 20
)

func metric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// keepHeadroom sets the collector anew after each collection. A heap of a few
// megabytes would be collected dozens of times a second under load; a large one
// must not grow by more than Go's default lets it.
func keepHeadroom(ctx context.Context, before int) {
	const usual, most = 100, 300
	percent := int(min(max(100*headroom/max(metric("/gc/heap/live:bytes"), 1), usual), most))
	if percent -= percent % 50; percent != before {
		debug.SetGCPercent(percent)
	}
	if ctx.Err() == nil {
		runtime.AddCleanup(new(*byte), func(percent int) { keepHeadroom(ctx, percent) }, percent)
	}
}

// keepSmall gives memory back to the system once the appliance is ready, and in
// the first quiet after each burst. Left alone, Go would hold on to it for minutes.
func keepSmall(ready <-chan struct{}) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { shrinkWhenQuiet(ctx, ready) })
	return func() {
		cancel()
		worker.Wait()
	}
}

func shrinkWhenQuiet(ctx context.Context, ready <-chan struct{}) {
	select {
	case <-ready:
	case <-ctx.Done():
		return
	}
	if os.Getenv("GOGC") == "" {
		keepHeadroom(ctx, 0)
	}
	allocated := func() uint64 { return metric("/gc/heap/allocs:bytes") }
	tick := time.NewTicker(footprintInterval)
	defer tick.Stop()
	for {
		shrunk := allocated()
		debug.FreeOSMemory()
		unmapProgram()
		for before, now := shrunk, shrunk; now-shrunk < burstBytes || now-before > quietBytes; before, now = now, allocated() {
			select {
			case <-tick.C:
			case <-ctx.Done():
				return
			}
		}
	}
}
