package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
)

const (
	upgradeState     = "nvidia.com/gpu-driver-upgrade-state"
	upgradeRequested = "nvidia.com/gpu-driver-upgrade-requested"
)

// versions are the one that the fleet runs and another that works.
func (c *cluster) versions() (old, next string) {
	c.t.Helper()
	if old = c.awaitRollout(nvidiav1.RolloutComplete).Version; old == driverimage.Default {
		return old, driverimage.Previous
	}
	return old, driverimage.Default
}

func (c *cluster) setVersion(version string) {
	c.t.Helper()
	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"version":"`+version+`"}}}`))
}

// awaitRollout waits for a phase of the current spec, with a message that has the given parts.
func (c *cluster) awaitRollout(phase nvidiav1.RolloutPhase, parts ...string) nvidiav1.RolloutStatus {
	c.t.Helper()
	var status nvidiav1.RolloutStatus
	c.eventually("the rollout to be "+string(phase), func() error {
		policy := c.policy(policyName)
		if policy.Status.ObservedGeneration != policy.Generation || len(policy.Status.Rollouts) != 1 {
			return errors.New("the status is not current")
		}
		status = policy.Status.Rollouts[0]
		if status.Phase != phase {
			return fmt.Errorf("it is %+v", status)
		}
		return contains(status.Message, parts...)
	})
	return status
}

// visit adds a node that leaves the fleet again when the test ends.
func (c *cluster) visit(group string, taints ...string) *testNode {
	c.t.Helper()
	n := c.join(group, taints...)
	c.t.Cleanup(func() {
		n.label(map[string]string{"nvidia.com/gpu.deploy.operands": "false"})
		n.awaitNoPodOfOurs()
	})
	return n
}

// awaitDriver waits until the node serves all its GPUs on a version, and is not being changed.
func (n *testNode) awaitDriver(version string) {
	n.t.Helper()
	n.eventually(n.name+" to run "+version, func() error {
		node := n.gpuNode()
		if node.Status.Driver == nil {
			return errors.New("it has no driver")
		}
		return errors.Join(equal("the version", node.Status.Driver.Version, version), equal("disrupted", node.Spec.Disruption.Active() || n.tainted(v1alpha1.TaintDisrupted), false))
	})
	n.awaitAllOffered()
}

func (n *testNode) awaitDisruption(phase v1alpha1.Phase, parts ...string) *v1alpha1.Disruption {
	n.t.Helper()
	var disruption *v1alpha1.Disruption
	n.eventually(n.name+" to be "+string(phase), func() error {
		if disruption = n.gpuNode().Spec.Disruption; disruption == nil {
			return errors.New("it has no disruption")
		}
		return errors.Join(equal("the phase", disruption.Phase, phase), contains(disruption.Message, parts...))
	})
	return disruption
}

func (n *testNode) driverPods() []corev1.Pod {
	return n.ourPods(client.MatchingLabels{component: "nvidia-driver"})
}

// driverPod waits for the node's one driver pod to be ready.
func (n *testNode) driverPod() *corev1.Pod {
	n.t.Helper()
	var pods []corev1.Pod
	n.eventually("the driver pod of "+n.name, func() error {
		pods = n.driverPods()
		return equal("it is ready", len(pods) == 1 && podReady(&pods[0]) && pods[0].DeletionTimestamp == nil, true)
	})
	return &pods[0]
}

// loads is how often the module has been loaded since the node booted.
func (n *testNode) loads() int {
	n.t.Helper()
	loads, err := n.lab.DriverLoads(n.name)
	n.must(err)
	return loads
}

func (n *testNode) request() {
	n.t.Helper()
	n.must(n.patch(n.object(), `{"metadata":{"annotations":{"`+upgradeRequested+`":"true"}}}`))
}

// plan is what gpuwright plan says of the nodes that would change.
type plan map[string]plannedNode

type plannedNode struct {
	Name      string
	Wave      int
	Canary    bool
	Changes   []json.RawMessage
	Blockers  []json.RawMessage
	Evictions []struct{ Namespace, Name string }
}

// planVersion asks about the policy in force with another version.
func (c *cluster) planVersion(version string) plan {
	c.t.Helper()
	proposed := &nvidiav1.ClusterPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: "nvidia.com/v1", Kind: "ClusterPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: policyName},
		Spec:       c.policy(policyName).Spec,
	}
	proposed.Spec.Driver.Version = version
	content, err := json.Marshal(proposed)
	file := filepath.Join(c.t.TempDir(), "policy.json")
	c.must(errors.Join(err, os.WriteFile(file, content, 0o644)))

	var output struct{ Nodes []plannedNode }
	c.must(json.Unmarshal([]byte(c.run("gpuwright", "plan", "-f", file, "-o", "json")), &output))
	nodes := plan{}
	for _, node := range output.Nodes {
		if len(node.Changes) > 0 {
			nodes[node.Name] = node
		}
	}
	return nodes
}

// waves reads as "a | b c".
func (p plan) waves() string {
	byWave := map[int][]string{}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if wave := p[name].Wave; wave > 0 {
			byWave[wave] = append(byWave[wave], name)
		}
	}
	var waves []string
	for _, wave := range slices.Sorted(maps.Keys(byWave)) {
		waves = append(waves, strings.Join(byWave[wave], " "))
	}
	return strings.Join(waves, " | ")
}

func (p plan) evictions(nodes ...string) string {
	var names []string
	for _, node := range nodes {
		for _, pod := range p[node].Evictions {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// witness sees every change to the nodes and to the test's pods from its start on.
type witness struct {
	namespace string

	mu sync.Mutex
	// began lists the nodes in the order in which their disruptions did.
	began  []string
	phases map[string][]v1alpha1.Phase
	states map[string][]string
	// held and tainted are the nodes that are so now, and most is how many of either there have been at once.
	held, tainted map[string]bool
	most          int
	evicted       map[string]bool
}

func (c *cluster) witness() *witness {
	c.t.Helper()
	w := &witness{namespace: c.namespace, phases: map[string][]v1alpha1.Phase{}, states: map[string][]string{}, held: map[string]bool{}, tainted: map[string]bool{}, evicted: map[string]bool{}}
	ctx, cancel := context.WithCancel(c.ctx)
	c.t.Cleanup(cancel)
	for _, list := range []client.ObjectList{&v1alpha1.GPUNodeList{}, &corev1.NodeList{}, &corev1.PodList{}} {
		c.must(c.api.List(ctx, list))
		watcher, err := c.api.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
		c.must(err)
		go func() {
			for event := range watcher.ResultChan() {
				w.see(event)
			}
		}()
	}
	return w
}

func (w *witness) see(event watch.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch object := event.Object.(type) {
	case *v1alpha1.GPUNode:
		disruption := object.Spec.Disruption
		if disruption.Active() && !w.held[object.Name] {
			w.began = append(w.began, object.Name)
		}
		if mark(w.held, object.Name, disruption.Active()); disruption != nil {
			w.phases[object.Name] = slices.Compact(append(w.phases[object.Name], disruption.Phase))
		}
	case *corev1.Node:
		mark(w.tainted, object.Name, slices.ContainsFunc(object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1alpha1.TaintDisrupted }))
		w.states[object.Name] = slices.Compact(append(w.states[object.Name], object.Labels[upgradeState]))
	case *corev1.Pod:
		if object.Namespace == w.namespace && slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }) {
			w.evicted[object.Name] = true
		}
	}
	w.most = max(w.most, len(w.held), len(w.tainted))
}

func mark(set map[string]bool, name string, member bool) {
	if set[name] = true; !member {
		delete(set, name)
	}
}

// sight is a witness's findings, each in a line.
type sight struct {
	began, evicted string
	most           int
	phases, states map[string]string
}

func (w *witness) saw() sight {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := sight{
		began: strings.Join(w.began, " "), evicted: strings.Join(slices.Sorted(maps.Keys(w.evicted)), " "), most: w.most,
		phases: map[string]string{}, states: map[string]string{},
	}
	for name, phases := range w.phases {
		s.phases[name] = strings.Trim(fmt.Sprint(phases), "[]")
	}
	for name, states := range w.states {
		s.states[name] = strings.Join(states, " ")
	}
	return s
}
