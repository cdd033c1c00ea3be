package clusterpolicy

import (
	"context"
	"io"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
)

// dyingServer holds one GPUNode, and goes down during an edit of its spec.
type dyingServer struct {
	client.Writer
	stored       *v1alpha1.GPUNode
	stores, down bool
}

func (s *dyingServer) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	node := object.(*v1alpha1.GPUNode)
	if node.Spec.Disruption != nil {
		if s.down = true; s.stores {
			s.stored.Generation++
		}
	}
	if s.down {
		return io.ErrUnexpectedEOF
	}
	s.stored.Annotations = node.Annotations
	s.stored.DeepCopyInto(node)
	return nil
}

func TestEditWithoutAnAnswerCountsIfItWasStored(t *testing.T) {
	for _, stores := range []bool{true, false} {
		cached := &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", ResourceVersion: "7", Generation: 1}}
		server := &dyingServer{stored: cached.DeepCopy(), stores: stores}
		e := newEditor(server)
		expect := func(when string, want bool) {
			t.Helper()
			if got, err := e.caughtUp(t.Context(), []driver.Node{{GPUNode: cached}}); got != want || (err != nil) != server.down {
				t.Errorf("stored: %t; %s, caught up is %t, %v", stores, when, got, err)
			}
		}
		if e.edit(t.Context(), cached, func(spec *v1alpha1.GPUNodeSpec) { spec.Disruption = &v1alpha1.Disruption{} }) == nil {
			t.Fatal("the edit reports no error")
		}
		expect("while the server is down", false)
		server.down = false
		expect("once it is back", !stores)
		if server.stored.Annotations[annotationFence] != "7" {
			t.Error("nothing keeps the edit from being stored late")
		}
		cached = server.stored
		expect("once the watch is back", true)
	}
}
