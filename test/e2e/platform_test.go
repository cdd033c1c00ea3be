package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

const containerdConfig = "/etc/containerd/config.toml"

func (n *testNode) read(hostPath string) string {
	n.t.Helper()
	content, err := os.ReadFile(n.path(hostPath))
	n.must(err)
	return string(content)
}

// containerdRun changes when containerd is restarted or its config is written.
func (n *testNode) containerdRun() string {
	n.t.Helper()
	proc, err := procfs.NewFS(n.path("/proc"))
	n.must(err)
	processes, err := proc.AllProcs()
	n.must(err)
	config, err := os.Stat(n.path(containerdConfig))
	n.must(err)
	for _, process := range processes {
		if stat, _ := process.Stat(); stat.Comm == "containerd" {
			return fmt.Sprintf("process %d from tick %d, config from %v:\n%s", stat.PID, stat.Starttime, config.ModTime(), n.read(containerdConfig))
		}
	}
	n.t.Fatal("containerd does not run")
	return ""
}

var editPattern = regexp.MustCompile("^in (\\S+), (?:replace the setting at line (\\d+) with `(.+?)`|add `(.+?)` below line (\\d+))")

// follow edits a file as a fix says, knowing nothing else.
func (n *testNode) follow(fix string) {
	n.t.Helper()
	words := editPattern.FindStringSubmatch(fix)
	if words == nil {
		n.t.Fatalf("the fix names no file and line: %s", fix)
	}
	file, replacement, addition := words[1], words[3], words[4]
	number, err := strconv.Atoi(words[2] + words[5])
	n.must(err)
	lines := strings.Split(n.read(file), "\n")
	if replacement != "" {
		lines[number-1] = replacement
	} else {
		lines = slices.Insert(lines, number, addition)
	}
	n.must(os.WriteFile(n.path(file), []byte(strings.Join(lines, "\n")), 0o644))
}

func TestMovedKubeletRootNeedsNoSetting(t *testing.T) {
	n := realLab.take(t, "l4-0")
	_, moved := os.Stat(n.path("/data/kubelet/pod-resources/kubelet.sock"))
	_, usual := os.Stat(n.path("/var/lib/kubelet/pod-resources/kubelet.sock"))
	n.must(errors.Join(moved,
		equal("a socket in the usual place", usual == nil, false),
		equal("the configured directory", n.policy(policyName).Spec.HostPaths.KubeletRootDir, "/var/lib/kubelet")))

	// An agent without saved passes must learn from the kubelet which GPU is held.
	n.heldGPUs(n.pod().gpus(1).holding().submit())
	n.must(os.Remove(n.path("/var/lib/gpuwright/agent.json")))
	n.restartAgent()
	n.eventually("the held GPU to be known", func() error {
		return contains(n.step(v1alpha1.StepValidation).Evidence, "passed on 1 GPUs", "1 in use")
	})
	n.awaitAllOffered()
	n.must(equal("the GPUs of another pod", len(n.pod().gpus(1).seenGPUs()), 1))
}

func TestAgentRestartLeavesContainerdAlone(t *testing.T) {
	n := realLab.take(t, "a30-0")
	before := n.containerdRun()
	n.restartAgent()
	n.awaitAllOffered()
	step := n.step(v1alpha1.StepRuntime)
	n.must(errors.Join(
		equal("the step", step.Result, v1alpha1.StepPassed),
		contains(step.Evidence, "containerd 2.", "has CDI on"),
		equal("containerd", n.containerdRun(), before)))
}

func TestCDIOffIsNamedAndItsFixWorks(t *testing.T) {
	labtest.Long(t)
	n := realLab.join(t, "t4x1+cdi-off")
	before := n.containerdRun()
	n.awaitProblem(v1alpha1.ReasonCDIDisabled, "in "+containerdConfig+",", "restart containerd")
	n.restartUnreadyAgent()
	n.must(errors.Join(equal("containerd", n.containerdRun(), before), equal("allocatable GPUs", n.allocatable(), 0)))

	n.follow(n.step(v1alpha1.StepRuntime).Problem.Fix)
	n.awaitProblem(v1alpha1.ReasonCDIDisabled, "not in force yet")
	n.reboot()
	n.awaitAllOffered()
	n.must(equal("the pod's GPUs", fmt.Sprint(n.pod().gpus(1).seenGPUs()), fmt.Sprint(n.uuids())))
}

// restartUnreadyAgent returns once the new agent has found CDI off too.
func (n *testNode) restartUnreadyAgent() {
	n.t.Helper()
	old := n.agent()
	n.must(n.api.Delete(n.ctx, old))
	agent := n.agent(old.UID)
	n.eventually("the new agent's verdict", func() error { return contains(n.logs(agent), "step=Runtime") })
	n.awaitProblem(v1alpha1.ReasonCDIDisabled)
}

func TestPlatformValuesAreValid(t *testing.T) {
	c := virtualLab.whole(t)
	files, _ := filepath.Glob("../../examples/values/*.yaml")
	manual, err := os.ReadFile("../../docs/platforms.md")
	c.must(errors.Join(err, equal("there are files", len(files) > 0, true)))
	for _, file := range files {
		// check does not render extraObjects, so the API server judges those.
		manifests := filepath.Join(t.TempDir(), "manifests.yaml")
		rendered := c.run("helm", "template", lab.Release, "../../charts/gpuwright", "--namespace", lab.Namespace, "--values", file)
		c.must(os.WriteFile(manifests, []byte(rendered), 0o644))
		c.run("kubectl", "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename", manifests)
		c.must(errors.Join(
			contains(c.run("gpuwright", "check", file), "HelmValues: valid"),
			contains(string(manual), "`"+filepath.Base(file)+"`")))
	}
}
