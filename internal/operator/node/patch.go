package node

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/cluster"
)

var (
	nodeKind    = corev1.SchemeGroupVersion.WithKind("Node")
	gpuNodeKind = v1alpha1.GroupVersion.WithKind("GPUNode")
)

// operation is one of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func swap[T any](path string, old, next T) []operation {
	return []operation{{"test", path, old}, {"add", path, next}}
}

// patchNode requires the labels, and any taints that it replaces, to be as they were read, since a user may be changing them.
// A lock on the whole node would mostly lose to the kubelet, which publishes the GPUs at just this moment.
func (r *reconciler) patchNode(ctx context.Context, node *corev1.Node, labels map[string]string, taints []corev1.Taint) error {
	operations := append(swap("/metadata/labels", node.Labels, labels), operation{"test", "/metadata/uid", node.UID})
	if !equality.Semantic.DeepEqual(taints, node.Spec.Taints) {
		operations = append(operations, swap("/spec/taints", node.Spec.Taints, taints)...)
	} else if maps.Equal(labels, node.Labels) {
		return nil
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	err = r.client.Patch(ctx, cluster.Reference(nodeKind, "", node.Name), client.RawPatch(types.JSONPatchType, patch))
	// A value that is really invalid has a cause.
	if refusal, is := errors.AsType[*apierrors.StatusError](err); is && apierrors.IsInvalid(err) && refusal.ErrStatus.Details != nil && len(refusal.ErrStatus.Details.Causes) == 0 {
		return errBehind
	}
	return err
}
