package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
)

// referee checks the rules of a chaos run. Unlike a witness, it outlasts an API server.
type referee struct {
	*cluster
	// judged is the revision up to which the budget is known to have held, and most how many nodes changed at once.
	judged, most int

	mu      sync.Mutex
	running map[string]*corev1.Pod
	// devices is how many have been in use at once.
	devices int
	foul    error
}

func (c *cluster) referee() *referee {
	c.t.Helper()
	r := &referee{cluster: c, running: map[string]*corev1.Pod{}}
	_, r.judged = r.changing()
	ctx, cancel := context.WithCancel(c.ctx)
	c.t.Cleanup(cancel)
	informers, err := cache.New(c.lab.RESTConfig(), cache.Options{Scheme: c.api.Scheme(), DefaultNamespaces: map[string]cache.Config{c.namespace: {}}})
	c.must(err)
	pods, err := informers.GetInformer(ctx, &corev1.Pod{})
	c.must(err)
	_, err = pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: r.see, UpdateFunc: func(_, pod any) { r.see(pod) }, DeleteFunc: r.forget})
	c.must(err)
	go func() { _ = informers.Start(ctx) }()
	informers.WaitForCacheSync(ctx)
	return r
}

func (r *referee) see(object any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := object.(*corev1.Pod)
	if r.running[pod.Name] = pod; pod.Status.Phase != corev1.PodRunning || pod.Status.ContainerStatuses[0].State.Running == nil {
		delete(r.running, pod.Name)
	}
	r.checkDevices()
}

func (r *referee) forget(object any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
		delete(r.running, name.Name)
	}
}

func (r *referee) checkDevices() {
	holders, layouts := map[corev1.ResourceID]string{}, map[string]corev1.ResourceName{}
	for name, pod := range r.running {
		for _, status := range pod.Status.ContainerStatuses[0].AllocatedResourcesStatus {
			for _, device := range status.Resources {
				if other, taken := holders[device.ResourceID]; taken {
					r.foul = fmt.Errorf("pods %s and %s both have %s", name, other, device.ResourceID)
				}
				holders[device.ResourceID] = name
			}
			if node := pod.Spec.NodeName; status.Name == asWhole || status.Name == asHalves {
				if other, used := layouts[node]; used && other != status.Name {
					r.foul = fmt.Errorf("GPU 0 of %s is in use both whole and in halves", node)
				}
				layouts[node] = status.Name
			}
		}
	}
	r.devices = max(r.devices, len(holders))
}

// changing names the nodes that a disruption holds, and gives the revision of the last write to any GPUNode.
func (r *referee) changing(options ...client.ListOption) (names []string, written int) {
	var nodes v1alpha1.GPUNodeList
	r.eventually("the GPUNodes", func() error { return r.api.List(r.ctx, &nodes, options...) })
	for _, node := range nodes.Items {
		revision, err := strconv.Atoi(node.ResourceVersion)
		r.must(err)
		if written = max(written, revision); node.Spec.Disruption.Active() {
			names = append(names, node.Name)
		}
	}
	return names, written
}

// checkBudget goes back through every write in etcd's history. A watch would miss those just after a crash.
func (r *referee) checkBudget() error {
	names, latest := r.changing()
	for written := latest; written > r.judged; {
		if r.most = max(r.most, len(names)); len(names) > chaosBudget {
			return fmt.Errorf("at revision %d, %v were changing, and the budget is %d", written, names, chaosBudget)
		}
		names, written = r.changing(&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: strconv.Itoa(written - 1), ResourceVersionMatch: metav1.ResourceVersionMatchExact}})
	}
	r.judged = latest
	return nil
}

// verdict also fails a run in which there was nothing to see.
func (r *referee) verdict() error {
	overspent := r.checkBudget()
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(overspent, r.foul, equal("the budget was used up", r.most >= chaosBudget, true), equal("every pod's device was seen", r.devices >= 14, true))
}
