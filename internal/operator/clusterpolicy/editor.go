package clusterpolicy

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
)

// editor writes the specs of GPUNodes, and knows when the cache has them. Until then, a place in the budget would look free.
type editor struct {
	writer client.Writer
	// reader is uncached.
	reader client.Reader
	// written holds the generation of each GPUNode that has been edited.
	written map[types.UID]int64
	// unsure names those whose edit failed, as it may be only the answer that was lost.
	unsure sets.Set[string]
}

func newEditor(writer client.Writer, reader client.Reader) editor {
	return editor{writer, reader, map[types.UID]int64{}, sets.New[string]()}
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
		e.unsure.Insert(node.Name)
		return err
	}
	e.written[node.UID] = edited.Generation
	return nil
}

// caughtUp reports whether the cache's nodes show every edit.
func (e editor) caughtUp(ctx context.Context, cached []driver.Node) (bool, error) {
	for name := range e.unsure {
		// The operator may list them, and not get one.
		var stored v1alpha1.GPUNodeList
		if err := e.reader.List(ctx, &stored, client.MatchingFields{"metadata.name": name}); err != nil {
			return false, err
		}
		for _, node := range stored.Items {
			e.written[node.UID] = node.Generation
		}
		e.unsure.Delete(name)
	}
	for _, n := range cached {
		if n.GPUNode.Generation < e.written[n.GPUNode.UID] {
			return false, nil
		}
	}
	clear(e.written)
	return true, nil
}
