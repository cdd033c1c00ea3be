package scale

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab/controlplane"
	"github.com/gpuwright/gpuwright/internal/lab/hollow"
)

var largest = flag.Int("nodes", 1000, "How many nodes BenchmarkFleet grows to, after its first thousand")

// maxWrites is the most write requests that a joining node may cost the operator.
const maxWrites = 8

func TestWritesFollowTheNodesThatChange(t *testing.T) {
	const nodes = 30
	r := start(t)
	joining := r.during(func() {
		r.must(errors.Join(r.lab.Join(r.ctx, "h100x8:2", nil), r.Join(r.ctx, 0, nodes)))
		r.agents += 2
		r.settle(nodes)
	})
	// The policy's status is written by the clock, and so more often on a slow machine.
	joining.writes = slices.DeleteFunc(joining.writes, func(w controlplane.Write) bool { return !strings.Contains(w.Resource, "nodes") })
	if joining.byOperator() > maxWrites*(nodes+2) {
		t.Errorf("%d nodes joined in %s, want at most %d writes each", nodes+2, joining, maxWrites)
	}
	r.rest()
	r.weather(nodes, 50)
}

func BenchmarkFleet(b *testing.B) {
	const thousand, singles = 1000, 4
	r := start(b)
	report := func(nodes int, value float64, unit string) {
		// The metrics are printed only at the end, which can be half an hour away.
		b.Logf("At %d nodes: %.4g %s", nodes, value, unit)
		b.ReportMetric(value, fmt.Sprint(unit, "@", nodes))
	}
	for from, nodes := 0, min(thousand, *largest); from < *largest; from, nodes = nodes, *largest {
		joined := float64(nodes - singles - from)
		together := r.join(from, nodes-singles)
		b.Logf("%d to %d nodes: %s", from, nodes-singles, together)
		report(nodes, together.byOperator()/joined, "writes/node")
		report(nodes, together.cpuSeconds/joined, "cpu-s/node")
		report(nodes, together.elapsed.Seconds()/joined, "s/node")
		apart := r.during(func() {
			for number := nodes - singles; number < nodes; number++ {
				r.join(number, number+1)
			}
		})
		b.Logf("%d nodes, one at a time: %s", singles, apart)
		report(nodes, apart.byOperator()/singles, "writes/single")
		report(nodes, apart.cpuSeconds/singles, "cpu-s/single")
		report(nodes, r.peakMiB(), "MiB-joined")
		restart := r.during(func() { r.restart(nodes) })
		b.Logf("A restart: %s", restart)
		report(nodes, restart.cpuSeconds, "cpu-s/restart")
		report(nodes, r.peakMiB(), "MiB-restarted")
		r.rest()
	}
	r.weather(*largest, 10_000)
	report(*largest, r.peakMiB(), "MiB-weathered")
}

func (r *rig) join(from, to int) cost {
	return r.during(func() {
		r.must(r.Join(r.ctx, from, to))
		r.settle(to)
	})
}

func (r *rig) requireNoWrites(what string, act func()) {
	r.Helper()
	spent := r.during(act)
	r.Logf("%s: %s", what, spent)
	if len(spent.writes) > 0 {
		r.Errorf("%s caused writes", what)
	}
}

func (r *rig) rest() { r.requireNoWrites("Rest", func() { time.Sleep(quiet) }) }

// weather puts a fleet through what a large cluster meets, none of which concerns a node that stays.
func (r *rig) weather(nodes, failedPods int) {
	r.requireNoWrites("A new label on each node", func() {
		r.each(nodes, func(number int) error {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: hollow.Name(number)}}
			return r.Client.Patch(r.ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"example.com/churn":"1"}}}`)))
		})
		r.settle(nodes)
	})
	r.requireNoWrites(fmt.Sprint(failedPods, " failed pods"), func() {
		r.each(failedPods, func(number int) error { return r.fail(hollow.Name(number % nodes)) })
		r.settle(nodes)
	})

	// A new process applies its CRDs and operands once, and they do not grow with the fleet.
	restart := r.during(func() { r.restart(nodes) })
	r.Logf("A restart beside those: %s", restart)
	if slices.ContainsFunc(restart.writes, func(w controlplane.Write) bool { return strings.Contains(w.Resource, "nodes") }) {
		r.Errorf("a restart wrote to nodes")
	}

	replaced := max(1, nodes/10)
	turnover := r.during(func() {
		r.each(replaced, func(number int) error {
			return r.Client.Delete(r.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: hollow.Name(number)}})
		})
		r.await("their GPUNodes to go", func() bool {
			var left v1alpha1.GPUNodeList
			r.must(r.Client.List(r.ctx, &left, client.UnsafeDisableDeepCopy))
			return len(left.Items) == nodes-replaced+r.agents
		})
		r.awaitReady(nodes - replaced)
		r.must(r.Join(r.ctx, 0, replaced))
		r.settle(nodes)
	})
	r.Logf("%d nodes replaced: %s", replaced, turnover)
	for _, write := range turnover.writes {
		var number int
		if _, err := fmt.Sscanf(write.Name, hollow.Prefix+"%d", &number); err == nil && number >= replaced {
			r.Errorf("the turnover of other nodes caused %+v", write)
		}
	}
}

func (r *rig) each(count int, act func(number int) error) {
	r.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for number := range count {
		group.Go(func() error { return act(number) })
	}
	r.must(group.Wait())
}

// fail leaves a GPU pod that has ended in an error.
func (r *rig) fail(node string) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "training-", Labels: map[string]string{"job-name": "training", "team": "research"}},
		Spec: corev1.PodSpec{NodeName: node, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Image: "registry.example.com/research/training:v1.2.3", Args: strings.Fields("--epochs 90 --batch-size 256 --checkpoint /data/checkpoints"),
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}},
		}}},
	}
	if err := r.Client.Create(r.ctx, pod); err != nil {
		return err
	}
	return r.Client.Status().Patch(r.ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Failed"}}`)))
}
