package dashboard_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/advice/audit"
	"github.com/gpuwright/gpuwright/internal/advice/rightsize"
	"github.com/gpuwright/gpuwright/internal/advice/savings"
	"github.com/gpuwright/gpuwright/internal/cluster/clustertest"
	"github.com/gpuwright/gpuwright/internal/history"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
	"github.com/gpuwright/gpuwright/internal/lab/prometheus"
	"github.com/gpuwright/gpuwright/internal/lab/scene"
	"github.com/gpuwright/gpuwright/internal/usage"
)

func readExample(t testing.TB) string {
	content, err := os.ReadFile(example)
	must(t, err)
	return string(content)
}

func save(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// itemsOf are the objects of a List, each on a line.
func itemsOf(t testing.TB, list string) (items []string) {
	var parsed struct{ Items []json.RawMessage }
	must(t, json.Unmarshal([]byte(list), &parsed))
	for _, item := range parsed.Items {
		line, err := json.Marshal(item)
		must(t, err)
		items = append(items, string(line))
	}
	return items
}

// clusterOf is a stand-in for an API server with some objects, of which the user may not read some resources.
func clusterOf(t testing.TB, objects []string, forbidden ...string) (source, *clustertest.Server) {
	server, err := clustertest.Start(strings.Join(objects, "\n"), forbidden...)
	must(t, err)
	t.Cleanup(server.Close)
	server.Pod = func(w http.ResponseWriter, r *http.Request, _, _ string) { http.NotFound(w, r) }
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(api.Config{
		Clusters: map[string]*api.Cluster{"test": {Server: server.URL}}, Contexts: map[string]*api.Context{"test": {Cluster: "test"}}, CurrentContext: "test",
	}, path))
	return source{"--kubeconfig", path}, server
}

func (s source) report(t testing.TB, flags ...string) (address string) {
	path := filepath.Join(t.TempDir(), "report.html")
	s.run(t, append(flags, "report", "-o", path)...)
	return "file://" + path
}

func TestTheExampleIsWhatTheCommandsSay(t *testing.T) {
	t.Parallel()
	file := source{"--snapshot", example}
	// Status, inventory and doctor read only a cluster.
	live, _ := clusterOf(t, itemsOf(t, readExample(t)))
	served, _ := file.serve(t)
	for name, address := range map[string]string{"served": served, "as a report": file.report(t)} {
		t.Run(name, func(t *testing.T) {
			p := open(t, address)
			p.says("Simulated", "Are the GPUs well?", "See how to save")
			p.fleetIsAs(live)
			p.follow("nav a", "Cost")
			p.savingsAre(ask[savings.Report](t, file, "savings"))
			p.costIsAs(file, "namespace")
			p.auditIs(ask[audit.Report](t, file, "audit"))

			p.follow("nav a", "Advice")
			total := 0.0
			for _, item := range itemsOf(t, readExample(t)) {
				var object v1alpha1.Recommendation
				if strings.Contains(item, `"kind":"Recommendation"`) && json.Unmarshal([]byte(item), &object) == nil {
					total += p.amount(string(object.Spec.MonthlySaving))
				}
			}
			p.shows("the saving", p.figure("saving"), total)
			p.follow("table a", "shop/checkout")
			p.says("Usage is not plotted", "Present request", "kind: Deployment")
		})
	}
}

func TestHistoryIsWhatTheCommandsSay(t *testing.T) {
	t.Parallel()
	// It has ended a while ago, so that it is the same whenever it is read.
	end := time.Now().UTC().Truncate(time.Hour).Add(-time.Hour)
	window, blocks := usage.Window{Start: end.Add(-27 * time.Hour), End: end}, t.TempDir()
	s := scene.New(scene.Options{Seed: 1, Window: window, Pods: 20})
	must(t, scene.Scraping{Window: window, Interval: 2 * time.Minute}.Write(t.Context(), blocks, s.Series(scene.Stack{Allowlist: true, Agent: true})))
	server, err := prometheus.Serve(t.Context(), blocks)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })

	var manifests strings.Builder
	encoder, objects := json.NewEncoder(&manifests), s.At(end)
	for _, node := range objects.Nodes {
		node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
		must(t, encoder.Encode(node))
	}
	for _, pod := range objects.Pods {
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		if must(t, encoder.Encode(pod)); rightsize.WorkloadOf(&pod).Kind == "Deployment" {
			pod.Spec.NodeName = ""
			must(t, encoder.Encode(appsv1.Deployment{
				TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: rightsize.WorkloadOf(&pod).Name},
				Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: pod.Spec}},
			}))
		}
	}
	from := source{"--snapshot", save(t, "cluster.json", manifests.String()), "--prometheus", server.URL, "--prometheus-rate=1000", "--spot-discount=60"}
	for {
		// Advice is for the present five minutes, so all of it must be of the same.
		began := time.Now().Truncate(history.DefaultStep)
		address, levers, findings := from.report(t, "--by=label:team", "--window="+window.Text()), ask[savings.Report](t, from, "savings"), ask[audit.Report](t, from, "audit")
		advice, patches := ask[rightsize.Report](t, from, "rightsize"), from.run(t, "rightsize", "-o=patch")
		if time.Since(began) >= history.DefaultStep {
			continue
		}
		p := open(t, address)
		p.says("Gpuwright does not watch")
		p.visit("cost")
		p.savingsAre(levers)
		p.costIsAs(from, "label:team", "--window="+window.Text())
		p.adviceIs(advice, patches)
		p.auditIs(findings)
		return
	}
}

// demo runs until the test ends. It gives what was printed, the dashboard's address and the lab.
func demo(t testing.TB) (printed, address string, _ *lab.Lab) {
	binary, err := labtest.Binary(t.Context())
	must(t, err)
	dir := filepath.Join(t.TempDir(), "lab")
	cmd := exec.Command(binary, "--dir", dir, "demo")
	output, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if rest, _ := io.ReadAll(output); cmd.Wait() != nil {
			t.Errorf("the demo ended with %s: %s", cmd.ProcessState, rest)
		}
	})
	for lines := bufio.NewScanner(output); address == "" && lines.Scan(); {
		printed += lines.Text() + "\n"
		_, address, _ = strings.Cut(lines.Text(), "The dashboard is at ")
	}
	if address == "" {
		t.Fatalf("the demo printed no address:\n%s", printed)
	}
	l, err := lab.Open(dir)
	must(t, err)
	return printed, address, l
}

func TestTheDemoEndsAtTheAdvisorsDashboard(t *testing.T) {
	labtest.Long(t)
	t.Parallel()
	printed, address, l := demo(t)
	for _, pattern := range []string{`history are simulated`, `it is withheld`, `has had 1 reset`, `12 pods of web have gone from 2 to \d+m of CPU each, with 0 restarts`, `(?m)^research +\d`} {
		if !regexp.MustCompile(pattern).MatchString(printed) {
			t.Errorf("%s is not in:\n%s", pattern, printed)
		}
	}
	live, p := source{"--kubeconfig", l.Kubeconfig()}, open(t, address)
	p.says("Simulated by gpuwright-lab", "From the advisor in gpu-operator")
	p.shows("the GPUs in service", p.figure("well"), 16)
	p.fleetIsAs(live)
	if text := p.text("main"); strings.Contains(text, "could not be checked") || !strings.Contains(text, "%") {
		t.Errorf("the advisor may not read all, or knows no activity:\n%s", text)
	}
	p.follow(".gpu", "held by inference/ranker")
	if activity := p.plotted("Activity")["The whole GPU"]; len(activity) < 180 || slices.Max(activity) > 0.2 || slices.Max(activity) < 0.1 {
		t.Errorf("a GPU that is at most 18%% busy has the history %v", activity)
	}
	today := time.Now().UTC().Truncate(24 * time.Hour)
	window := usage.Window{Start: today.AddDate(0, 0, -5), End: today.AddDate(0, 0, -1)}.Text()
	p.visit("cost?window=" + window)
	p.says("The history before this lab started is simulated.", "Budgets this month")
	p.costIsAs(live, "namespace", "--window="+window)
	p.auditIs(ask[audit.Report](t, live, "audit"))
	p.follow("nav a", "Advice")
	p.says("Applied by the operator")
	p.follow("table a", "inference/ranker")
	p.says("GPU: Use MIG")
	if memory := p.plotted("GPU memory")["Highest use in the hour"]; len(memory) < 14*24 || slices.Max(memory) > 13 || slices.Max(memory) < 12 {
		t.Errorf("13 GiB of GPU memory are plotted as %v", memory)
	}

	t.Run("as a report", func(t *testing.T) {
		p := open(t, live.report(t, "--by=label:team", "--window="+window))
		p.follow("nav a", "Cost")
		p.costIsAs(live, "label:team", "--window="+window)
	})
	t.Run("a fault shows by itself", func(t *testing.T) {
		p := open(t, address)
		must(t, l.Fault(t.Context(), "a100-0", "remap-failed", 0))
		p.await(`document.querySelector('[data-figure=well]').textContent === '15' && document.querySelector('.gpu.error')`)
	})
	t.Run("a request without credentials", func(t *testing.T) {
		url, client, err := l.PodURL(t.Context(), lab.Namespace, v1alpha1.AdvisorPod, v1alpha1.AdvisorPort)
		must(t, err)
		for _, path := range []string{"/", "/data/fleet", "/report.html"} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/dashboard"+path, nil)
			must(t, err)
			// Under the name localhost it would pass for a port-forward.
			request.Host = v1alpha1.AdvisorName
			expectNothing(t, client, request)
		}
	})
}
