package operator

import "testing"

func TestHeapGrowsToTheFloorOrByAQuarter(t *testing.T) {
	for liveMiB, want := range map[int]int{0: 433, 8: 300, 16: 100, 25: 28, 32: 25, 500: 25} {
		if got := growthPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", liveMiB, got, want)
		}
	}
}
