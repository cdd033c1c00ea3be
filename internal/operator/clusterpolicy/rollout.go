package clusterpolicy

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	nvidiav1alpha1 "github.com/gpuwright/gpuwright/api/nvidia/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/driverpod"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
	"github.com/gpuwright/gpuwright/internal/policy/rollout"
)

// rollouts is what one look at the fleet's drivers found.
type rollouts struct {
	statuses []nvidiav1.RolloutStatus
	// wake is when to look again if no event comes first, or zero.
	wake time.Time
	// halt is why some faults are not repaired.
	halt *v1alpha1.Problem
}

// rollOut is the only place where a disruption begins, and this controller has
// one worker, so the budget is never spent twice.
func (r *reconciler) rollOut(ctx context.Context, inForce *nvidiav1.ClusterPolicy, f fleet) (rollouts, error) {
	var objects nvidiav1alpha1.NVIDIADriverList
	var configMaps corev1.ConfigMapList
	for _, list := range []client.ObjectList{&objects, &configMaps} {
		if err := r.client.List(ctx, list); err != nil {
			return rollouts{}, err
		}
	}
	stored, err := driverpod.StoredLedger(ctx, r.client, r.settings.Namespace)
	if err != nil {
		return rollouts{}, err
	}
	ledger, err := driver.ReadLedger(stored)
	if err != nil {
		return rollouts{}, err
	}
	before, err := json.Marshal(ledger)
	if err != nil {
		return rollouts{}, err
	}

	ledger.Follow(&inForce.Spec, objects.Items, configMaps.Items)
	nodes := rollout.NewFleet(&inForce.Spec, ledger, f.gpuNodes, time.Now())
	retried := nodes.Judge()
	if err := r.saveLedger(ctx, ledger, string(before), stored.ResourceVersion); err != nil {
		return rollouts{}, err
	}
	if err := r.applyDrivers(ctx, inForce, ledger, f); err != nil {
		return rollouts{}, err
	}
	for _, n := range retried {
		if err := r.retry(ctx, n); err != nil {
			return rollouts{}, err
		}
	}

	caughtUp, err := r.editor.caughtUp(ctx, f.gpuNodes)
	if err != nil {
		return rollouts{}, err
	}
	turn := nodes.Next()
	// The nodes go by the ledger in the cache, and would drop a change that they do not know of yet.
	if after, _ := json.Marshal(ledger); string(after) == string(before) && caughtUp {
		for _, n := range turn.Start {
			if err := r.begin(ctx, n); err != nil {
				return rollouts{}, err
			}
		}
		for _, n := range turn.Relayout {
			if err := r.beginOwn(ctx, n, v1alpha1.DisruptionLayout); err != nil {
				return rollouts{}, err
			}
		}
		for _, n := range turn.Repair {
			if err := r.beginOwn(ctx, n, n.Repair); err != nil {
				return rollouts{}, err
			}
		}
		for _, n := range turn.Handover {
			if err := r.beginOwn(ctx, n, n.Handover); err != nil {
				return rollouts{}, err
			}
		}
	}
	found := rollouts{nodes.Statuses(turn), turn.Wake, nodes.Halts.Problem()}
	return found, r.writeDriverStatuses(ctx, objects.Items, ledger, found.statuses, f)
}

// saveLedger leaves the ConfigMap without an owner, so that a failed driver is not tried again after a reinstall.
func (r *reconciler) saveLedger(ctx context.Context, ledger *driver.Ledger, before, version string) error {
	encoded, err := json.Marshal(ledger)
	if err != nil || string(encoded) == before {
		return err
	}
	stored := corev1ac.ConfigMap(driver.LedgerName, r.settings.Namespace).
		WithLabels(operand.Labels()).
		WithResourceVersion(version).
		WithData(map[string]string{driver.LedgerKey: string(encoded)})
	return r.client.Apply(ctx, stored, client.ForceOwnership)
}

func (r *reconciler) begin(ctx context.Context, n *rollout.Node) error {
	ctrl.LoggerFrom(ctx).Info("Beginning a driver change", "node", n.Name())
	return r.editor.edit(ctx, n.GPUNode, func(spec *v1alpha1.GPUNodeSpec) {
		spec.Disruption = disrupt.Begin(v1alpha1.DisruptionDriver, n.GPUNode)
		spec.Disruption.Driver = n.Change.To
		if spec.Disruption.WorkingGPUs > 0 && !n.Change.Return && !driver.Same(spec.Driver.Build, n.Change.To) {
			spec.Driver.Previous = spec.Driver.Build
		}
	})
}

// beginOwn starts a disruption that the node's agent, or its controller, has asked for.
func (r *reconciler) beginOwn(ctx context.Context, n *rollout.Node, kind v1alpha1.DisruptionKind) error {
	ctrl.LoggerFrom(ctx).Info("Beginning a disruption", "node", n.Name(), "kind", kind)
	return r.editor.edit(ctx, n.GPUNode, func(spec *v1alpha1.GPUNodeSpec) { spec.Disruption = disrupt.Begin(kind, n.GPUNode) })
}

// retry moves a user's request from the node into its GPUNode. The request is
// taken off last, and granting it twice does no harm.
func (r *reconciler) retry(ctx context.Context, n *rollout.Node) error {
	annotated := n.Object.Annotations[driver.AnnotationRequested] != ""
	err := r.editor.edit(ctx, n.GPUNode, func(spec *v1alpha1.GPUNodeSpec) {
		spec.Driver.BlockedFor = ""
		switch current := spec.Disruption; {
		case !current.Active():
			spec.Disruption, spec.Driver.Requested = nil, annotated && spec.Driver.Build != nil || n.Change != nil
		case current.Phase == v1alpha1.PhaseFailed:
			spec.Disruption = disrupt.Begin(current.Kind, n.GPUNode)
			spec.Disruption.Driver, spec.Disruption.WorkingGPUs = current.Driver, current.WorkingGPUs
		}
	})
	if err != nil || !annotated {
		return err
	}
	// The cache has dropped the other annotations, so a computed patch would remove them all.
	patch := `{"metadata":{"annotations":{"` + driver.AnnotationRequested + `":null}}}`
	return r.client.Patch(ctx, n.Object.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(patch)))
}
