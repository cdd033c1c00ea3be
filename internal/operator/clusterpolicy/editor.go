package clusterpolicy

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
)

// editor writes the specs of GPUNodes, and knows when the cache has them. Until then, a place in the budget would look free.
type editor struct {
	writer client.Writer
	// written holds the generation of each GPUNode that has been edited.
	written map[types.UID]int64
	// unsure holds, by name, the resource version that a failed edit was for. It may have been stored, or still be on its way.
	unsure map[string]string
}

// annotationFence is written for the new resource version, at which an edit that is still on its way is refused.
const annotationFence = "gpuwright.dev/fenced-after"

func newEditor(writer client.Writer) editor {
	return editor{writer, map[types.UID]int64{}, map[string]string{}}
}

func (e editor) edit(ctx context.Context, node *v1alpha1.GPUNode, edit func(*v1alpha1.GPUNodeSpec)) error {
	edited := node.DeepCopy()
	edited.Spec.Driver = new(ptr.Deref(edited.Spec.Driver, v1alpha1.DriverAssignment{}))
	edit(&edited.Spec)
	// An empty assignment would stop the pod of a node that has none.
	if node.Spec.Driver == nil && *edited.Spec.Driver == (v1alpha1.DriverAssignment{}) {
		edited.Spec.Driver = nil
	}
	if err := e.writer.Patch(ctx, edited, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
		if !apierrors.IsConflict(err) {
			e.unsure[node.Name] = node.ResourceVersion
		}
		return err
	}
	e.written[node.UID] = edited.Generation
	return nil
}

// caughtUp reports whether the cache's nodes show every edit.
func (e editor) caughtUp(ctx context.Context, cached []driver.Node) (bool, error) {
	for name, version := range e.unsure {
		stored := &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
		fence := client.MergeFrom(stored.DeepCopy())
		stored.Annotations = map[string]string{annotationFence: version}
		if err := e.writer.Patch(ctx, stored, fence); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		e.written[stored.UID] = stored.Generation
		delete(e.unsure, name)
	}
	for _, n := range cached {
		if n.GPUNode.Generation < e.written[n.GPUNode.UID] {
			return false, nil
		}
	}
	clear(e.written)
	return true, nil
}
