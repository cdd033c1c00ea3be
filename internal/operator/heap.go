package operator

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The operator holds its cache all the time, and needs CPU only while nodes change, so a large heap
// is collected after little growth. That would have a small one collected many times a second.
const (
	leastGrowthPercent = 25
	smallHeapBytes     = 32 << 20
	// leastLiveBytes is what an operator holds for an empty cluster.
	leastLiveBytes = 6 << 20
)

// growthPercent is the GOGC at which the heap is collected when it is no longer small.
func growthPercent(liveBytes int) int {
	return max(leastGrowthPercent, 100*smallHeapBytes/max(liveBytes, leastLiveBytes)-100)
}

// paceCollector sets the growth until the next collection, and again after each.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(growthPercent(int(live[0].Value.Uint64())))
	runtime.AddCleanup(&live[0], func(struct{}) { paceCollector() }, struct{}{})
}
