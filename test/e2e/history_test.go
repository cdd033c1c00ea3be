package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// awaitHistory waits until the newest revisions have these drivers. A star marks the current one.
func (c *cluster) awaitHistory(want string, args ...string) {
	c.t.Helper()
	c.eventually("the history "+want, func() error {
		var history struct {
			Revisions []struct {
				Driver  string
				Current bool
			}
		}
		c.must(json.Unmarshal([]byte(c.run("gpuwright", append([]string{"history", "-o", "json"}, args...)...)), &history))
		var drivers []string
		for _, revision := range history.Revisions {
			if revision.Current {
				revision.Driver += "*"
			}
			drivers = append(drivers, revision.Driver)
		}
		newest := drivers[max(0, len(drivers)-len(strings.Fields(want))):]
		return equal("its end", strings.Join(newest, " "), want)
	})
}

func (c *cluster) saved(text string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "file.yaml")
	c.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// The lab's hosts bring their own driver, so a new version starts no rollout.
func TestRollbackUnderHelm(t *testing.T) {
	labtest.Long(t)
	c := virtualLab.whole(t)
	t.Cleanup(func() { c.must(c.lab.Install(c.ctx, "--reset-values", "--wait")) })
	upgrade := func(version string) {
		t.Helper()
		c.must(c.lab.Install(c.ctx, "--set=driver.version="+version))
		c.awaitHistory(version + "*")
	}
	upgrade("580.1")
	upgrade("580.2")

	var manifest nvidiav1.ClusterPolicy
	text := c.run("gpuwright", "rollback", "--dry-run", "-o", "yaml")
	c.must(errors.Join(
		yaml.UnmarshalStrict([]byte(text), &manifest),
		equal("the manifest's driver", manifest.Spec.Driver.Version, "580.1"),
		contains(text, "kind: ClusterPolicy\nmetadata:\n  name: "+policyName+"\nspec:\n"),
		contains(c.run("gpuwright", "plan", "--replace", "-f", c.saved(text)), "ClusterPolicy "+policyName+"\n  driver.version: 580.2 -> 580.1\n\nNo node would change."),
		equal("the driver after a dry run", c.policy(policyName).Spec.Driver.Version, "580.2"),
	))

	output, err := c.lab.Command(c.ctx, "gpuwright", "rollback").CombinedOutput()
	c.must(errors.Join(err, contains(string(output), "driver.version: 580.2 -> 580.1", "the next upgrade of release "+lab.Release+" will undo this")))
	c.awaitHistory("580.2 580.1*")

	// A refused spec is no revision, and the way back leads to the one in force.
	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"version":"not a version"}}}`))
	c.awaitPolicy(policyName, nvidiav1.StateNotReady, "refused")
	c.awaitHistory("580.2 580.1")
	c.run("gpuwright", "rollback")
	c.awaitHistory("580.2 580.1*")

	// Helm would meet a conflict here if the rollback had kept the field.
	upgrade("580.3")
}

func TestRollbackOfAnNVIDIADriver(t *testing.T) {
	c := virtualLab.enter(t, virtualLab.use.RLocker())
	const name = "recorded"
	t.Cleanup(func() { c.run("kubectl", "delete", "nvidiadriver", name) })
	for _, version := range []string{"580.1", "580.2"} {
		c.run("kubectl", "apply", "-f", c.saved(fmt.Sprintf(
			`{apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver, metadata: {name: %s}, spec: {version: %q, args: ["a && b"]}}`, name, version)))
		c.awaitHistory(version+"*", "--driver", name)
	}
	c.run("gpuwright", "rollback", "--driver", name, "--to", "1")
	c.awaitHistory("580.2 580.1*", "--driver", name)
}

func TestPlanForeseesANodesSettings(t *testing.T) {
	c := virtualLab.whole(t)
	const spec = `{"devicePlugin":{"env":[{"name":"DEVICE_ID_STRATEGY","value":"index"}]}}`
	before := c.awaitPolicy(policyName, nvidiav1.StateReady)
	type node struct {
		Name      string
		Changes   []string
		Evictions []struct{}
	}
	var plan struct{ Nodes []node }
	file := c.saved(`{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: ` + policyName + `}, spec: ` + spec + `}`)
	c.must(json.Unmarshal([]byte(c.run("gpuwright", "plan", "-f", file, "-o", "json")), &plan))
	// Other tests add nodes to this lab.
	plan.Nodes = slices.DeleteFunc(plan.Nodes, func(n node) bool { return !slices.Contains([]string{"a30-0", "h100-0", "t4-0"}, n.Name) })
	const change = " [devicePlugin.idStrategy: uuid -> index] []}"
	c.must(errors.Join(
		equal("the plan", fmt.Sprint(plan.Nodes), "[{a30-0"+change+" {h100-0"+change+" {t4-0"+change+"]"),
		equal("the generation", c.policy(policyName).Generation, before.Generation),
		equal("the images", c.run("gpuwright", "images"), c.agents().Spec.Template.Spec.Containers[0].Image+"\n"),
	))

	c.editPolicy(spec)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.must(errors.Join(
		equal("the strategy", c.node("t4-0").gpuNode().Spec.DevicePlugin.IDStrategy, "index"),
		equal("the plan afterwards", c.run("gpuwright", "plan", "-f", file), "No node would change.\n"),
	))
}
