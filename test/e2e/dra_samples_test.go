package e2e

import (
	"bufio"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// sample is one of NVIDIA's files, running in its own namespace.
type sample struct {
	*cluster
	namespace string
}

// runSample changes only the image and the command of each container.
func (c *cluster) runSample(file, script string) sample {
	c.t.Helper()
	content, err := os.Open(file)
	c.must(err)
	defer content.Close()
	s, documents := sample{cluster: c}, yaml.NewYAMLReader(bufio.NewReader(content))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return s
		}
		c.must(err)
		if !strings.Contains(string(document), "\nkind:") {
			continue
		}
		object, _, err := serializer.NewCodecFactory(c.api.Scheme()).UniversalDeserializer().Decode(document, nil, nil)
		c.must(err)
		var containers []corev1.Container
		switch object := object.(type) {
		case *corev1.Namespace:
			c.create(object)
			s.namespace = object.Name
			c.awaitServiceAccount(s.namespace)
			c.t.Cleanup(s.end)
			continue
		case *corev1.Pod:
			containers = object.Spec.Containers
		case *appsv1.Deployment:
			containers = object.Spec.Template.Spec.Containers
		}
		for i := range containers {
			containers[i].Image, containers[i].Command, containers[i].Args = lab.CUDAImage, []string{"sh", "-c", "trap 'exit 0' TERM; " + script + " & wait"}, nil
		}
		c.must(c.api.Create(c.ctx, object.(client.Object)))
	}
}

func (s sample) end() {
	in := client.InNamespace(s.namespace)
	s.eventually("the sample's pods to go", func() error {
		return errors.Join(s.api.DeleteAllOf(s.ctx, &appsv1.Deployment{}, in), s.api.DeleteAllOf(s.ctx, &corev1.Pod{}, in), equal("their number", len(s.pods(in)), 0))
	})
}

// outputs waits for so many pods, and gives what each of their containers has printed, in their order.
func (s sample) outputs(count int) (pods [][]string) {
	s.t.Helper()
	var running []corev1.Pod
	s.eventually("the pods of "+s.namespace, func() error {
		running = slices.DeleteFunc(s.pods(client.InNamespace(s.namespace)), func(pod corev1.Pod) bool { return !podReady(&pod) })
		return equal("those that are ready", len(running), count)
	})
	for _, pod := range running {
		outputs := make([]string, len(pod.Spec.Containers))
		for i, container := range pod.Spec.Containers {
			s.eventually("the output of "+container.Name, func() error {
				outputs[i] = s.containerLogs(&pod, container.Name)
				return contains(outputs[i], "GPU-")
			})
		}
		pods = append(pods, outputs)
	}
	return pods
}

func onlyGPU(output string) string { return strings.Join(sets.List(sets.New(uuidsIn(output)...)), " ") }

func TestUpstreamClaimsRun(t *testing.T) {
	labtest.Long(t)
	file := func(name string) string { return upstreamSample(t, "dra-"+name+".yaml") }
	whole, partitioned, shared, mps := file("gpu-test1"), file("gpu-test4"), file("gpu-test5"), file("mps")
	n := realLab.take(t, "a100-40-0")
	n.draPool(`[{"select":{"indexes":[0,1,2,3]},"dynamicMIG":"Always"}]`, 8)
	const working = "nvidia-smi compute-policy -l; nvidia-smi -l 5"
	wholeRun, partitionedRun, sharedRun := n.runSample(whole, "nvidia-smi -L; sleep 3600"), n.runSample(partitioned, "nvidia-smi -L; sleep 3600"), n.runSample(shared, working)

	pods := wholeRun.outputs(2)
	first, second := onlyGPU(pods[0][0]), onlyGPU(pods[1][0])
	n.must(equal("each pod has a GPU of its own", first != second && !strings.Contains(first+second, " "), true))
	wholeRun.end()
	mpsRun := n.runSample(mps, working)

	instances, gpus := sets.New[string](), sets.New[string]()
	for _, containers := range partitionedRun.outputs(4) {
		for i, profile := range []string{"1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"} {
			own := instancePattern.FindAllString(containers[i], -1)
			n.must(errors.Join(contains(containers[i], profile), equal("its instances", len(own), 1), equal("its GPU", onlyGPU(containers[i]), onlyGPU(containers[0]))))
			instances.Insert(own...)
		}
		gpus.Insert(onlyGPU(containers[0]))
	}
	n.must(errors.Join(equal("the instances", instances.Len(), 16), equal("the GPUs", gpus.Len(), 4)))

	const limits = "MPS client: 50.0% of the threads, 10240 MiB"
	containers, clients := sharedRun.outputs(1)[0], mpsRun.outputs(1)[0]
	n.must(errors.Join(
		equal("the GPU that is time-sliced", onlyGPU(containers[0]), onlyGPU(containers[1])),
		equal("the GPU under MPS", onlyGPU(containers[2]), onlyGPU(containers[3])),
		equal("they are one", onlyGPU(containers[0]) == onlyGPU(containers[2]), false),
		contains(containers[0], "Long"), contains(containers[2], limits), contains(containers[3], limits),
		equal("the GPU of both clients", onlyGPU(clients[0]), onlyGPU(clients[1])), contains(clients[0], limits), contains(clients[1], limits)))

	for _, run := range []sample{partitionedRun, sharedRun, mpsRun} {
		run.end()
	}
	n.awaitInstances("")
	n.awaitComputeModes(strings.TrimSpace(strings.Repeat("Default ", 8)))
}
