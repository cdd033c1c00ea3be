package e2e

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

func TestVersionSkewWithholdsGPUsUntilItIsOver(t *testing.T) {
	n := realLab.take(t, "a30-0")
	driver := n.gpuNode().Status.Driver
	n.must(equal("the driver's owner", driver.Owner, v1alpha1.DriverOwnerHost))
	agent := n.agent()

	n.fault("driver-skew")
	n.awaitProblem(v1alpha1.ReasonDriverVersionSkew, "are "+driver.Version, "reboot")
	loaded := n.gpuNode().Status.Driver.Version
	n.must(equal("the module differs", loaded != driver.Version, true))
	n.awaitProblem(v1alpha1.ReasonDriverVersionSkew, "the loaded module is "+loaded)
	n.awaitNoneAllocatable()
	n.must(equal("the agent's restarts", n.refresh(agent).Status.ContainerStatuses[0].RestartCount, agent.Status.ContainerStatuses[0].RestartCount))

	n.reboot()
	n.awaitOffered(2)
	n.must(equal("the GPUs seen", len(n.pod().gpus(1).seenGPUs()), 1))
}

func TestReadOnlyHostWithoutAShell(t *testing.T) {
	n := realLab.take(t, "t4-0")
	if _, err := os.Lstat(n.path("/bin/sh")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the node should have no shell: %v", err)
	}
	n.must(errors.Join(
		contains(n.gpuNode().Status.Driver.LibraryDir, "/usr/local/glibc"),
		contains(n.step(v1alpha1.StepCDI).Evidence, "/var/lib/gpuwright/bin/nvidia-cdi-hook"),
		equal("the GPUs seen", len(n.pod().gpus(1).seenGPUs()), 1),
	))
}

func TestGPUsWaitForTheFabric(t *testing.T) {
	labtest.Long(t)
	t.Parallel()
	// Hopper reports on the fabric through NVML. Ampere, here with a driver that lacks that call, shows it only to CUDA.
	for name, evidence := range map[string]string{"h100-1": "have not registered", "a100-40-0": "error 802"} {
		t.Run(name, func(t *testing.T) {
			n := realLab.take(t, name)
			n.fault("fabric-stop")
			n.awaitProblem(v1alpha1.ReasonFabricManagerStopped, "NVSwitches", "systemctl")
			n.awaitNoneAllocatable()

			n.fault("fabric-skew")
			n.awaitProblem(v1alpha1.ReasonFabricManagerMismatch, "the driver is "+n.gpuNode().Status.Driver.Version)

			n.fault("clear")
			n.fault("fabric-starting")
			n.reboot()
			n.awaitProblem(v1alpha1.ReasonFabricNotReady, evidence)
			n.awaitNoneAllocatable()

			n.fault("clear")
			n.awaitOffered(8)
			n.must(equal("the GPUs seen", len(n.pod().gpus(2).seenGPUs()), 2))
		})
	}
	t.Run("without switches", func(t *testing.T) {
		n := realLab.take(t, "t4-0")
		n.must(equal("the fabric step", n.step(v1alpha1.StepFabric).Result, v1alpha1.StepSkipped))
	})
}

func TestLostGPULeavesTheOthersServing(t *testing.T) {
	n := realLab.take(t, "h100-1")
	uuids := n.uuids()
	healthy := slices.Delete(slices.Clone(uuids), 2, 3)
	requireTheOthers := func() {
		t.Helper()
		n.must(equal("the health", n.awaitGPUProblem(2, v1alpha1.ReasonGPULost).Health, v1alpha1.Unhealthy))
		n.awaitOffered(7)
		n.must(equal("the GPUs seen", len(n.pod().gpus(2).seenGPUs()), 2))
		if seen := n.pod().gpus(7).seenGPUs(); !slices.Equal(seen, healthy) {
			t.Errorf("the pod saw %v, want %v", seen, healthy)
		}
	}

	n.faultGPU("lost", 2)
	requireTheOthers()
	n.awaitEvent(n.gpuNode(), "GPULost", "GPU 2", "fallen off the bus")

	n.restartAgent()
	n.must(equal("the lost GPU's UUID", n.awaitGPUProblem(2, v1alpha1.ReasonGPULost).UUID, uuids[2]))

	n.reboot()
	requireTheOthers()
}

func TestHungGPULeavesTheOthersServing(t *testing.T) {
	labtest.Long(t)
	n := realLab.take(t, "a100-40-0")
	// This driver cannot say that a GPU is well, so a later installation would heed the Xids in the kernel log.
	t.Cleanup(func() { n.mend(); n.reboot() })
	n.faultGPU("hang", 0)
	n.faultGPU("xid=62", 1)
	// The agent waits for the driver meanwhile, and still serves the kubelet.
	n.eventually("both GPUs to be withheld", func() error { return equal("the allocatable ones", n.allocatable(), 6) })
	if seen := n.pod().gpus(6).seenGPUs(); !slices.Equal(seen, n.uuids()[2:]) {
		t.Errorf("the pod saw %v, want all GPUs but the first two", seen)
	}
	n.awaitGPUProblem(0, v1alpha1.ReasonGPUHung)
	n.awaitGPUProblem(1, v1alpha1.ReasonXid)
	n.awaitOffered(6)
}

func TestOnlyGPUsThatPassValidationAreOffered(t *testing.T) {
	n := realLab.take(t, "h100-0")
	n.faultGPU("miscompute", 0)
	n.faultGPU("vfio", 2)
	n.pool(`[{"select":{"indexes":[1]},"hidden":true}]`)
	n.awaitResources("gpu=6")
	n.reboot()
	n.must(contains(n.awaitGPUProblem(0, v1alpha1.ReasonValidationFailed).Problem.Evidence, "wrong result"))
	n.awaitGPUProblem(2, v1alpha1.ReasonOtherDriver)
	n.awaitOffered(5)
	if launches := n.launches(); !slices.Equal(launches[1:], []int{0, 0, 1, 1, 1, 1, 1}) {
		t.Errorf("the GPUs ran %v kernels, want none on the hidden one and the one on vfio-pci, and one on each other", launches)
	}
	if seen := n.pod().gpus(5).seenGPUs(); !slices.Equal(seen, n.uuids()[3:]) {
		t.Errorf("the pod saw %v, want %v", seen, n.uuids()[3:])
	}
}

func TestGPUInUseIsNotValidatedUntilItIsFree(t *testing.T) {
	n := virtualLab.take(t, "a30-0")
	holder := n.pod().gpus(1).holding().submit()
	n.must(equal("the pod's GPU", n.heldGPUs(holder)[0], n.uuids()[0]))
	n.faultGPU("busy", 1)
	before := n.launches()
	requireRuns := func(want ...int) {
		t.Helper()
		n.eventually("the test kernels", func() error {
			var errs []error
			for i, count := range n.launches() {
				errs = append(errs, equal("new kernels", count-before[i], want[i]))
			}
			return errors.Join(errs...)
		})
	}

	n.restartAgent()
	requireRuns(0, 0, 0, 0)

	// An agent that is new to the node remembers no pass.
	n.must(os.Remove(n.path("/var/lib/gpuwright/agent.json")))
	n.restartAgent()
	requireRuns(0, 0, 1, 1)
	n.eventually("the report", func() error {
		return contains(n.step(v1alpha1.StepValidation).Evidence, "2 in use were left undisturbed")
	})
	n.awaitOffered(4)

	n.must(n.api.Delete(n.ctx, holder))
	n.fault("clear")
	requireRuns(1, 1, 1, 1)
}

func TestAnotherDevicePluginIsNamedAndLeftToServe(t *testing.T) {
	n := realLab.take(t, "a30-0")
	n.fault("foreign-plugin")
	n.reboot()
	n.awaitProblem(v1alpha1.ReasonOtherDevicePlugin, "nvidia-gpu.sock", "Bottlerocket", "nvidia.com/gpu.deploy.device-plugin=false")
	for _, ours := range []string{"/var/lib/kubelet/device-plugins/gpuwright-gpu.sock", "/run/cdi/k8s.device-plugin.nvidia.com-gpu.json"} {
		if _, err := os.Lstat(n.path(ours)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s should not exist: %v", ours, err)
		}
	}
}
