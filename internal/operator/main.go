// Package operator is the cluster-wide half of Gpuwright. It wires the
// controllers in the packages below it to one cache and one leader lease.
package operator

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	uberzap "go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/installed"
	"github.com/gpuwright/gpuwright/internal/operator/advisor"
	"github.com/gpuwright/gpuwright/internal/operator/clusterpolicy"
	"github.com/gpuwright/gpuwright/internal/operator/deviceclass"
	"github.com/gpuwright/gpuwright/internal/operator/guardrails"
	"github.com/gpuwright/gpuwright/internal/operator/handover"
	"github.com/gpuwright/gpuwright/internal/operator/history"
	"github.com/gpuwright/gpuwright/internal/operator/interruption"
	"github.com/gpuwright/gpuwright/internal/operator/metrics"
	"github.com/gpuwright/gpuwright/internal/operator/monitoring"
	"github.com/gpuwright/gpuwright/internal/operator/node"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/operator/rejection"
	"github.com/gpuwright/gpuwright/internal/operator/resize"
	"github.com/gpuwright/gpuwright/internal/version"
)

// Main runs gpuwright-operator, and returns its exit status.
func Main() int {
	var settings operand.Settings
	flags := flag.NewFlagSet("gpuwright-operator", flag.ExitOnError)
	flags.StringVar(&settings.Namespace, "namespace", "", "The operator's own namespace, where the agents run too.")
	flags.StringVar(&settings.Image, "image", "", "The image of the agent, the scout and the advisor.")
	flags.StringVar((*string)(&settings.PullPolicy), "image-pull-policy", string(corev1.PullIfNotPresent), "When to pull that image.")
	flags.Func("image-pull-secrets", "The Secrets to pull it with, separated by commas.", func(names string) error {
		settings.PullSecrets = strings.FieldsFunc(names, func(r rune) bool { return r == ',' })
		return nil
	})
	flags.Func("agent-resources", "The agent's requests and limits, as JSON.", func(text string) error {
		return json.Unmarshal([]byte(text), &settings.AgentResources)
	})
	flags.Func("advisor-pod", "The advisor's resources, nodeSelector, tolerations, affinity and priorityClassName, as JSON.", func(text string) error {
		return json.Unmarshal([]byte(text), &settings.AdvisorPod)
	})
	flags.BoolVar(&settings.OpenShift, "openshift", false, "Leave the user and group IDs of unprivileged pods for OpenShift to assign.")
	flags.BoolVar(&settings.Pilot, "pilot", false, "Run beside NVIDIA's operator, on the nodes labelled "+v1alpha1.LabelPilot+"=true.")
	uninstalls := flags.Bool("uninstall", false, "Undo what the operator has done to the cluster and its nodes, and exit.")
	healthAddress := flags.String("health-address", ":8081", `Where to serve /healthz and /readyz, or "0" for nowhere.`)
	metricsAddress := flags.String("metrics-address", ":8080", `Where to serve /metrics, or "0" for nowhere.`)
	// It is the one port besides 443 that GKE opens from a private control plane.
	webhookAddress := flags.String("webhook-address", ":10250", `Where to serve the webhook of rightsizing's Apply mode, or "0" for nowhere.`)
	ctrl.RegisterFlags(flags)
	var logOptions zap.Options
	logOptions.BindFlags(flags)
	_ = flags.Parse(os.Args[1:])
	if settings.Namespace == "" || settings.Image == "" && !*uninstalls {
		fmt.Fprintln(os.Stderr, "Error: --namespace and --image are required")
		return 2
	}

	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	log := zap.New(zap.UseFlagOptions(&logOptions), zap.RawZapOpts(uberzap.WrapCore(lazy)))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	log.Info("Starting", "version", version.Version)
	var err error
	if ctx := ctrl.SetupSignalHandler(); *uninstalls {
		err = runUninstall(ctx, settings.Namespace)
	} else {
		err = run(ctx, settings, *healthAddress, *metricsAddress, *webhookAddress)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
	return 0
}

func run(ctx context.Context, settings operand.Settings, healthAddress, metricsAddress, webhookAddress string) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	// Within a cluster, gzip costs both ends more than it saves.
	config.DisableCompression = true
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	direct, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	if err := installCRDs(ctx, client.WithFieldOwner(direct, installed.Operator), settings); err != nil {
		return err
	}

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		MapperProvider:                newMapper,
		Cache:                         cacheOptions(settings.Namespace),
		Client:                        client.Options{FieldOwner: installed.Operator},
		NewClient:                     newClient(settings.Pilot),
		Metrics:                       metricsserver.Options{BindAddress: metricsAddress},
		HealthProbeBindAddress:        healthAddress,
		LeaderElection:                true,
		LeaderElectionID:              installed.Operator,
		LeaderElectionNamespace:       settings.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	diagnoser := &placement.Diagnoser{Client: manager.GetClient(), Namespace: settings.Namespace}
	collector := &metrics.Collector{}
	if err := errors.Join(
		ctrlmetrics.Registry.Register(collector),
		placement.IndexPods(ctx, manager.GetFieldIndexer()),
		handover.IndexOperands(ctx, manager.GetFieldIndexer()),
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("ping", healthz.Ping),
		clusterpolicy.Register(manager, settings, diagnoser, collector),
		monitoring.Register(manager, settings),
		advisor.Register(manager, settings),
		deviceclass.Register(manager, settings.Namespace),
		node.Register(manager, settings, diagnoser),
		rejection.Register(manager),
		history.Register(manager, settings),
		resize.Register(manager, settings.Namespace, webhookAddress),
		guardrails.Register(manager, settings.Namespace),
		interruption.Register(manager, settings.Namespace),
	); err != nil {
		return err
	}
	return manager.Start(ctx)
}
