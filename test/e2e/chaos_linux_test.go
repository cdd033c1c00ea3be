package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "What decides the order, the targets and the spacing of the blows")
	chaosRounds = flag.Int("chaos.rounds", 1, "How many rollouts and layout changes to run")
)

// The L4s change their driver. Of each A30, GPU 0 changes its layout, GPU 1 fails, and GPUs 2 and 3 are left alone.
const (
	chaosNodes  = "cpu,l4x2:3+no-driver,a30x4:2"
	chaosBudget = 2
	failingGPU  = 1

	asWhole  corev1.ResourceName = "nvidia.com/whole"
	asHalves corev1.ResourceName = "nvidia.com/mig-2g.12gb"
	steady   corev1.ResourceName = "nvidia.com/steady"
)

type chaos struct {
	*cluster
	random      *rand.Rand
	l4s, a30s   []*testNode
	undisturbed []*corev1.Pod
	// repaired waits for the end of the last fault of a GPU.
	repaired func()
}

func TestChaos(t *testing.T) {
	c := startChaos(t)
	referee := c.referee()
	for round := range *chaosRounds {
		_, next := c.versions()
		halved := round%2 == 0
		c.setVersion(next)
		c.setLayout(halved)
		blows := c.blows()
		c.random.Shuffle(len(blows), func(i, j int) { blows[i], blows[j] = blows[j], blows[i] })
		for _, blow := range blows {
			time.Sleep(time.Duration(c.random.Int64N(int64(2 * time.Second))))
			changing, _ := referee.changing()
			t.Logf("Seed %d, round %d, with %v changing: %s", *chaosSeed, round, changing, blow.name)
			blow.hit()
		}
		c.converge(next, halved)
		c.must(referee.verdict())
	}
}

func startChaos(t *testing.T) *chaos {
	c := &chaos{random: rand.New(rand.NewPCG(*chaosSeed, 0)), repaired: func() {}}
	c.cluster = connect(t, labtest.Start(t, lab.Options{Nodes: chaosNodes, NoInstall: true, Set: append(withAdvisor(5),
		fmt.Sprint("rollout.maxUnavailable=", chaosBudget), "health.remediation=Reset")}))
	c.must(c.lab.Install(c.ctx, "--wait"))
	c.useNamespace()
	c.l4s, c.a30s = []*testNode{c.node("l4-0"), c.node("l4-1"), c.node("l4-2")}, []*testNode{c.node("a30-0"), c.node("a30-1")}
	c.setLayout(false)
	for _, n := range c.a30s {
		n.eventually("the layout", func() error {
			offered := n.object().Status.Allocatable
			return equal("what is allocatable", [3]int64{offered.Name(asWhole, "").Value(), int64(n.allocatable()), offered.Name(steady, "").Value()}, [3]int64{1, 1, 2})
		})
		// The pod of the other layout waits, and takes GPU 0 as soon as that is offered.
		for _, name := range []corev1.ResourceName{asWhole, asHalves, asHalves, v1alpha1.ResourceGPU} {
			n.pod().limit(name, 1).working().deployment()
		}
		c.undisturbed = append(c.undisturbed, n.pod().limit(steady, 1).working().deployed(), n.pod().limit(steady, 1).working().deployed())
	}
	for _, n := range c.l4s {
		n.pod().gpus(1).working().deployment()
		n.pod().gpus(1).working().deployment()
	}
	version, _ := c.versions()
	c.converge(version, false)
	return c
}

func (c *chaos) setLayout(halved bool) {
	first := fmt.Sprintf(`"resourceName":%q`, asWhole)
	if halved {
		first = `"mig":{"2g.12gb":2}`
	}
	c.must(c.patch(c.policy(policyName), fmt.Sprintf(`{"spec":{"pools":[{"name":"a30","gpus":[
		{"select":{"product":"A30","indexes":[0]},%s},{"select":{"product":"A30","indexes":[2,3]},"resourceName":%q}]}]}}`, first, steady)))
}

type blow struct {
	name string
	hit  func()
}

func (c *chaos) blows() []blow {
	pick := func(nodes []*testNode) *testNode { return nodes[c.random.IntN(len(nodes))] }
	l4, a30, restarting, failing := pick(c.l4s), pick(c.a30s), pick(slices.Concat(c.l4s, c.a30s)), pick(c.a30s)
	killing := func(n *testNode, part string) blow {
		return blow{"killing the " + part + " on " + n.name, func() {
			c.eventually("the "+part+" to kill", func() error {
				pods := n.ourPods(client.MatchingLabels{component: part})
				if len(pods) == 0 {
					return errors.New("it has no pod")
				}
				// An agent of a virtual node has no process of its own.
				if part == "agent" {
					return c.api.Delete(c.ctx, &pods[0], client.GracePeriodSeconds(0))
				}
				return kill(&pods[0])
			})
		}}
	}
	return []blow{
		{"killing the operator", c.killOperator},
		killing(l4, "agent"),
		killing(a30, "agent"),
		killing(c.node("cpu-0"), "advisor"),
		{"restarting the kubelet of " + restarting.name, func() { restarting.fault("kubelet-restart") }},
		{"killing the API server", func() { c.must(c.lab.CrashAPIServer(c.ctx)) }},
		{"an ECC error on " + failing.name, func() { c.failGPU(failing) }},
	}
}

func (c *chaos) failGPU(n *testNode) {
	resets, err := c.lab.Resets(n.name, failingGPU)
	c.must(err)
	n.faultGPU("ecc", failingGPU)
	c.repaired = func() {
		forgiven := false
		c.eventually("the GPU to be reset", func() error {
			gpu := n.gpuNode().Status.GPUs[failingGPU]
			now, err := c.lab.Resets(n.name, failingGPU)
			// A GPU that fails again waits ever longer for its reset. So its past is forgiven, and it fails afresh.
			switch {
			case gpu.Fault != nil && gpu.Fault.Repeats > 0 && !forgiven:
				c.run("gpuwright", "uncordon", n.name, "--gpu", fmt.Sprint(failingGPU))
				forgiven = true
			case gpu.Fault == nil && forgiven && now == resets:
				n.faultGPU("ecc", failingGPU)
				forgiven = false
				return errors.New("it has just failed")
			}
			return errors.Join(err, equal("it has been", now > resets, true), equal("offered", gpu.Offered, true))
		})
	}
}

// converge waits until all is as the policy says, and each GPU has its pod again.
func (c *chaos) converge(version string, halved bool) {
	c.t.Helper()
	for _, n := range c.l4s {
		n.awaitDriver(version)
	}
	c.repaired()
	want := map[corev1.ResourceName]int{v1alpha1.ResourceGPU: 8, steady: 4, asWhole: 2}
	if halved {
		want = map[corev1.ResourceName]int{v1alpha1.ResourceGPU: 8, steady: 4, asHalves: 4}
	}
	c.eventually("the pods to be ready", func() error {
		ready := map[corev1.ResourceName]int{}
		for _, pod := range c.ownPods() {
			for name := range pod.Spec.Containers[0].Resources.Limits {
				if podReady(&pod) && pod.DeletionTimestamp == nil {
					ready[name]++
				}
			}
		}
		return equal("their number", fmt.Sprint(ready), fmt.Sprint(want))
	})
	c.awaitPolicy(policyName, nvidiav1.StateReady, "5 ready")
	c.eventually("the advisor", func() error {
		pods := c.node("cpu-0").ourPods(client.MatchingLabels{component: "advisor"})
		return equal("it is ready", len(pods) == 1 && podReady(&pods[0]), true)
	})
	for _, pod := range c.undisturbed {
		now := c.refresh(pod)
		c.must(errors.Join(equal(pod.Name+" is ready", podReady(now) && now.DeletionTimestamp == nil, true), equal("its restarts", now.Status.ContainerStatuses[0].RestartCount, 0)))
	}
}
