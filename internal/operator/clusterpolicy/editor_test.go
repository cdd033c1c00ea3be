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

// dyingServer holds one GPUNode, and never answers a patch.
type dyingServer struct {
	client.Client
	stored       *v1alpha1.GPUNode
	stores, down bool
}

func (s *dyingServer) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	if s.down = true; s.stores {
		s.stored.Generation++
	}
	return io.ErrUnexpectedEOF
}

func (s *dyingServer) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	if s.down {
		return io.ErrUnexpectedEOF
	}
	into.(*v1alpha1.GPUNodeList).Items = []v1alpha1.GPUNode{*s.stored}
	return nil
}

func TestEditWithoutAnAnswerCountsIfItWasStored(t *testing.T) {
	for _, stores := range []bool{true, false} {
		cached := &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", Generation: 1}}
		server := &dyingServer{stored: cached.DeepCopy(), stores: stores}
		e := newEditor(server, server)
		expect := func(when string, want bool) {
			t.Helper()
			if got, err := e.caughtUp(t.Context(), []driver.Node{{GPUNode: cached}}); got != want || (err != nil) != server.down {
				t.Errorf("stored: %t; %s, caught up is %t, %v", stores, when, got, err)
			}
		}
		if e.edit(t.Context(), cached, func(*v1alpha1.GPUNodeSpec) {}) == nil {
			t.Fatal("the edit reports no error")
		}
		expect("while the server is down", false)
		server.down = false
		expect("once it is back", !stores)
		cached = server.stored
		expect("once the watch is back", true)
	}
}
