package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// machineState is what a lab must never change: the machine's links, its mounts
// and a setting that the kubelet would write.
func machineState(t *testing.T) string {
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	state := fmt.Sprintln(links)
	for _, file := range []string{"/proc/self/mounts", "/proc/sys/vm/overcommit_memory", "/proc/sys/kernel/panic"} {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		state += string(content)
	}
	return state
}

// pidNamespaces lists those that have a process.
func pidNamespaces(t *testing.T) (namespaces []string) {
	links, err := filepath.Glob("/proc/[0-9]*/ns/pid")
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range links {
		if namespace, err := os.Readlink(link); err == nil {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

func TestRealLab(t *testing.T) {
	labtest.Long(t)
	labtest.RequireReal(t)
	t.Parallel()
	u := newUser(t)
	before := machineState(t)
	u.output("up", "--real", "--no-install", "--nodes", "h100x8+no-driver")
	onNode := func(args ...string) string {
		t.Helper()
		return strings.TrimSpace(u.output(append([]string{"exec", "--node", "h100-0", "--"}, args...)...))
	}

	u.kubectl("run", "plain", "--image", lab.CUDAImage, "--", "sh", "-c", "cat /sys/class/dmi/id/product_name; sleep infinity")
	u.kubectl("wait", "pod/plain", "--for=condition=Ready", "--timeout=1m")
	u.eventually("the pod has seen the simulated machine", func() bool { return strings.Contains(u.kubectl("logs", "plain"), "Simulated H100") })
	u.kubectl("exec", "plain", "--", "bash", "-c", "exec 3<>/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT")

	const function = "0000:1a:00.0"
	onNode("sh", "-c", "cd /sys/bus/pci && modprobe vfio-pci && echo vfio-pci >devices/$0/driver_override && echo $0 >drivers_probe", function)
	u.eventually("the GPU's group has a device", func() bool { return onNode("sh", "-c", "echo /dev/vfio/*") == "/dev/vfio/26 /dev/vfio/vfio" })
	onNode("sh", "-c", "cd /sys/bus/pci && echo >devices/$0/driver_override && echo $0 >drivers/vfio-pci/unbind", function)
	u.eventually("the device has gone", func() bool { return onNode("ls", "/dev/vfio") == "vfio" })

	u.exerciseDriverPod("h100-0", func() {
		u.kubectl("exec", "driver", "--container=driver", "--", "sh", "-c", "test -d /sys/devices/system/cpu && ! test -w /sys/devices/system/cpu")
	})

	bounding, err := strconv.ParseUint(strings.Fields(onNode("grep", "CapBnd", "/proc/1/status"))[1], 16, 64)
	if err != nil || bounding&(1<<unix.CAP_SYS_BOOT) != 0 {
		t.Fatalf("the node's capabilities %x include CAP_SYS_BOOT: %v", bounding, err)
	}
	firstBoot := onNode("cat", "/proc/sys/kernel/random/boot_id")
	onNode("touch", "/var/lib/kept", "/run/lost")
	_ = u.command("exec", "--node", "h100-0", "--", "/sbin/reboot").Run() // The reboot may end it.
	u.eventually("the node has booted again", func() bool {
		boot, err := u.command("exec", "--node", "h100-0", "--", "cat", "/proc/sys/kernel/random/boot_id").Output()
		return err == nil && strings.TrimSpace(string(boot)) != firstBoot
	})
	onNode("sh", "-c", "test -e /var/lib/kept && ! test -e /run/lost")
	u.kubectl("wait", "pod/plain", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", "--timeout=1m")

	if during := machineState(t); during != before {
		t.Errorf("the machine was\n%s\nand with the lab is\n%s", before, during)
	}
	record, node := u.record(), onNode("readlink", "/proc/1/ns/pid")
	if len(record.Cgroups) == 0 || !exists(record.Cgroups[0]) || !slices.Contains(pidNamespaces(t), node) {
		t.Fatalf("the running lab lacks its cgroups %v or its namespace %s", record.Cgroups, node)
	}
	reserve(t, node)
	u.output("down")
	u.eventually("the node's processes have been reaped", func() bool { return !slices.Contains(pidNamespaces(t), node) })
	u.expectNothingLeft(record)
}

// reserve holds a PID namespace open, as the kernel would give its number to the next one of another lab.
func reserve(t *testing.T, namespace string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/ns/pid")
	for _, path := range paths {
		if target, _ := os.Readlink(path); target != namespace {
			continue
		}
		if file, err := os.Open(path); err == nil {
			t.Cleanup(func() { _ = file.Close() })
			return
		}
	}
	t.Fatalf("no process is in %s", namespace)
}
