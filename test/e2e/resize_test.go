package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

const webhookName = "gpuwright-rightsizing"

func requests(cpu, memory string) v1alpha1.Size {
	return v1alpha1.Size{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}}
}

func guaranteed(cpu, memory string) v1alpha1.Size {
	return v1alpha1.Size{Requests: requests(cpu, memory).Requests, Limits: requests(cpu, memory).Requests}
}

// advised is a Deployment of one pod, with advice that the test writes, as the advisor needs a day of history.
type advised struct {
	*cluster
	deployment     *appsv1.Deployment
	recommendation *v1alpha1.Recommendation
}

// advised returns once the pod runs. Nothing has opted in yet.
func (b podBuilder) advised(advice v1alpha1.ContainerAdvice) advised {
	b.t.Helper()
	advice.Name = b.container().Name
	b.container().Resources = corev1.ResourceRequirements{Requests: advice.Declared.Requests, Limits: advice.Declared.Limits}
	a := advised{cluster: b.cluster, deployment: b.deployment()}
	a.recommendation = &v1alpha1.Recommendation{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: v1alpha1.RecommendationName("Deployment", a.deployment.Name)},
		Spec: v1alpha1.RecommendationSpec{
			Workload:   autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: a.deployment.Name},
			Containers: []v1alpha1.ContainerAdvice{advice},
			Rates:      v1alpha1.Rates{Core: "0.1", GiB: "0.032"},
		},
	}
	b.create(a.recommendation)
	a.awaitSize(advice.Declared.Requests.Cpu().String(), advice.Declared.Requests.Memory().String())
	return a
}

func (c *cluster) labelNamespace(rightsizing string) {
	c.t.Helper()
	c.must(c.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}},
		fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1alpha1.LabelRightsizing, rightsizing)))
}

// awaitSize waits for the only pod to be Ready with those requests, as its kubelet reports them.
func (a advised) awaitSize(cpu, memory string) (pod *corev1.Pod) {
	a.t.Helper()
	a.eventually("the pod to run with "+cpu+" and "+memory, func() error {
		pods := a.pods(client.InNamespace(a.namespace), client.MatchingLabels(a.deployment.Spec.Selector.MatchLabels))
		if len(pods) != 1 || !podReady(&pods[0]) || pods[0].DeletionTimestamp != nil || pods[0].Status.ContainerStatuses[0].Resources == nil {
			return fmt.Errorf("there is not one ready pod among %d", len(pods))
		}
		pod = &pods[0]
		applied := pod.Status.ContainerStatuses[0].Resources.Requests
		if got := applied.Cpu().String() + " " + applied.Memory().String(); got != cpu+" "+memory {
			return fmt.Errorf("it has %s, the conditions %+v, and the Recommendation's are %+v", got, pod.Status.Conditions, a.status().Conditions)
		}
		return nil
	})
	return pod
}

func (a advised) status() v1alpha1.RecommendationStatus {
	a.t.Helper()
	var current v1alpha1.Recommendation
	a.must(a.api.Get(a.ctx, client.ObjectKeyFromObject(a.recommendation), &current))
	return current.Status
}

func (a advised) awaitReason(reason string, parts ...string) (status v1alpha1.RecommendationStatus) {
	a.t.Helper()
	a.eventually("the advice to be "+reason, func() error {
		status = a.status()
		applied := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionApplied)
		if applied == nil {
			return errors.New("it has no condition")
		}
		return contains(applied.Reason+": "+applied.Message, append(parts, reason+": ")...)
	})
	return status
}

// admitted is the CPU request that one more pod would be given.
func (a advised) admitted() string {
	a.t.Helper()
	template := a.deployment.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = a.namespace, "new-"
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(a.deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	a.must(a.api.Create(a.ctx, pod, client.DryRunAll))
	return pod.Spec.Containers[0].Resources.Requests.Cpu().String()
}

func (c *cluster) shell(pod *corev1.Pod, script string) string {
	c.t.Helper()
	return strings.TrimSpace(c.run("kubectl", "exec", "--namespace", pod.Namespace, pod.Name, "--", "sh", "-c", script))
}

func sameContainer(before, after *corev1.Pod) error {
	return errors.Join(
		equal("the container", after.Status.ContainerStatuses[0].ContainerID, before.Status.ContainerStatuses[0].ContainerID),
		equal("the QoS class", after.Status.QOSClass, before.Status.QOSClass))
}

func TestOversizedPodShrinksWithoutARestartUntilItOptsOut(t *testing.T) {
	n := realLab.take(t, "h100-1")
	a := n.pod().script("exec sleep 3600").advised(v1alpha1.ContainerAdvice{
		Declared: guaranteed("400m", "256Mi"), Target: guaranteed("100m", "96Mi"), StartupCPU: new(resource.MustParse("250m")),
	})
	hpa := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "scaler"},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: a.recommendation.Spec.Workload, MaxReplicas: 1, Metrics: []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(15))},
			},
		}}},
	}
	n.create(hpa)
	awaitTarget := func(percent int32) {
		t.Helper()
		n.eventually("the autoscaler to follow", func() error {
			n.must(n.api.Get(n.ctx, client.ObjectKeyFromObject(hpa), hpa))
			return equal("its target", *hpa.Spec.Metrics[0].Resource.Target.AverageUtilization, percent)
		})
	}
	before := a.awaitSize("400m", "256Mi")

	n.labelNamespace(v1alpha1.RightsizingApply)
	saving := a.awaitReason("AtTarget").Saving
	n.must(errors.Join(
		sameContainer(before, a.awaitSize("100m", "96Mi")),
		equal("the kernel's limit", n.shell(before, "cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes"), fmt.Sprint(96<<20)),
		// (0.3 cores at 0.1 + 160 MiB at 0.032) for 730 hours.
		equal("the saving", saving.Monthly, "25.55")))
	awaitTarget(60)
	n.awaitEvent(a.recommendation, "Stepped", "memory limit 256Mi -> 154Mi", "memory limit 154Mi -> 96Mi")
	n.awaitEvent(before, "Rightsized", "cpu request 400m -> 100m")

	n.must(n.api.Delete(n.ctx, before))
	replacement := a.awaitSize("100m", "96Mi")
	n.must(contains(replacement.Annotations[v1alpha1.AnnotationResized], "cpu request 400m -> 250m", "memory request 256Mi -> 96Mi"))

	n.labelNamespace(v1alpha1.RightsizingOff)
	n.must(sameContainer(replacement, a.awaitSize("400m", "256Mi")))
	awaitTarget(15)
}

func TestPodThatRunsOutOfMemoryIsRestoredAndNotShrunkAgain(t *testing.T) {
	n := realLab.take(t, "t4-0")
	// Once told to, and in each later run, head holds 128 MiB.
	pod := n.pod().script(`until test -e /state/hungry; do sleep 0.5; done
		exec bash -c 'exec head -c -129M < <(head -c 128M /dev/zero; echo fed >&2; exec sleep 3600)'`)
	pod.container().VolumeMounts = []corev1.VolumeMount{{Name: "state", MountPath: "/state"}}
	pod.pod.Spec.Volumes = []corev1.Volume{{Name: "state"}}
	a := pod.advised(v1alpha1.ContainerAdvice{Declared: guaranteed("400m", "256Mi"), Target: guaranteed("300m", "96Mi")})
	n.must(n.patch(a.deployment, fmt.Sprintf(`{"spec":{"template":{"metadata":{"labels":{%q:%q}}}}}`, v1alpha1.LabelRightsizing, v1alpha1.RightsizingApply)))
	a.awaitReason("AtTarget")
	shrunk := a.awaitSize("300m", "96Mi")

	// The command may be the one that the kernel kills.
	_, _ = n.try("kubectl", "exec", "--namespace", n.namespace, shrunk.Name, "--", "touch", "/state/hungry")
	n.must(equal("the restored pod", a.awaitSize("300m", "256Mi").UID, shrunk.UID))
	n.awaitEvent(a.recommendation, "Reverted", "ran out of memory", "memory limit 96Mi -> 256Mi")
	n.eventually("it to get its memory", func() error { return contains(n.logs(shrunk), "fed") })

	// A later step shows that the operator has gone on, and has left memory out.
	n.must(n.patch(a.recommendation, `{"spec":{"containers":[{"name":"main",
		"declared":{"limits":{"cpu":"400m","memory":"256Mi"}},"target":{"limits":{"cpu":"200m","memory":"64Mi"}}}]}}`))
	a.awaitSize("200m", "256Mi")
	floors := a.awaitReason("Reverted", "OutOfMemory").Floors
	n.must(errors.Join(equal("the floors", len(floors), 1), equal("the floor", floors[0].Limit.String(), "256Mi")))
	a.awaitSize("200m", "256Mi")
}

func TestStepThatNoNodeCanHoldIsUndone(t *testing.T) {
	labtest.Long(t)
	n := realLab.take(t, "a100-40-0")
	most := n.object().Status.Allocatable.Cpu().MilliValue() * 6 / 10
	declared := resource.NewMilliQuantity(most, resource.DecimalSI).String()
	a := n.pod().script("exec sleep 3600").advised(v1alpha1.ContainerAdvice{Declared: requests(declared, "16Mi"), Target: requests("1000", "16Mi")})
	before := a.awaitSize(declared, "16Mi")
	n.labelNamespace(v1alpha1.RightsizingApply)
	a.awaitReason("Refused", "enough allocatable resources: cpu", "was undone")
	n.must(errors.Join(sameContainer(before, a.awaitSize(declared, "16Mi")), equal("a new pod's request", a.admitted(), declared)))
}

func TestPodsStartWithTheOperatorDownAndLeavingApplyRestoresThem(t *testing.T) {
	labtest.Long(t)
	c := realLab.whole(t)
	c.useNamespace()
	scale := func(replicas int) {
		t.Helper()
		c.run("kubectl", "--namespace", lab.Namespace, "scale", "deployment", "gpuwright-operator", fmt.Sprint("--replicas=", replicas))
		c.eventually("the operator's replicas", func() error {
			return equal("their number", len(c.pods(client.InNamespace(lab.Namespace), client.MatchingLabels{component: "operator"})), replicas)
		})
	}
	webhook := func() (configuration admissionv1.MutatingWebhookConfiguration, err error) {
		err = c.api.Get(c.ctx, client.ObjectKey{Name: webhookName}, &configuration)
		return configuration, err
	}
	a := c.node("cpu-1").pod().script("exec sleep 3600").advised(v1alpha1.ContainerAdvice{Declared: requests("400m", "64Mi"), Target: requests("100m", "64Mi")})
	c.labelNamespace(v1alpha1.RightsizingApply)
	a.awaitReason("AtTarget")
	c.must(equal("a new pod's request", a.admitted(), "100m"))

	t.Cleanup(func() { scale(1) })
	scale(0)
	_, err := webhook()
	c.must(err)
	c.must(c.api.Delete(c.ctx, a.awaitSize("100m", "64Mi")))
	unsized := a.awaitSize("400m", "64Mi")

	scale(2)
	c.must(sameContainer(unsized, a.awaitSize("100m", "64Mi")))
	c.eventually("both replicas to be trusted, and to answer", func() error {
		configuration, err := webhook()
		c.must(err)
		err = equal("the certificates", strings.Count(string(configuration.Webhooks[0].ClientConfig.CABundle), "BEGIN"), 2)
		for range 10 {
			err = errors.Join(err, equal("a new pod's request", a.admitted(), "100m"))
		}
		return err
	})

	c.editPolicy(`{"rightsizing":{"mode":"Recommend"}}`)
	c.must(sameContainer(unsized, a.awaitSize("400m", "64Mi")))
	c.eventually("the webhook to go", func() error {
		_, err := webhook()
		return equal("it has gone", apierrors.IsNotFound(err), true)
	})
}

func TestOperatorsWebhookCanHearOnlyOfPodsThatOptIn(t *testing.T) {
	n := realLab.take(t, "h100-1")
	config := rest.CopyConfig(n.lab.RESTConfig())
	config.Impersonate.UserName = "system:serviceaccount:" + lab.Namespace + ":gpuwright-operator"
	operator := client.NewDryRunClient(n.clientFor(config))
	var own admissionv1.MutatingWebhookConfiguration
	n.eventually("the webhook", func() error { return n.api.Get(n.ctx, client.ObjectKey{Name: webhookName}, &own) })
	edit := func(change func(*admissionv1.MutatingWebhook)) error {
		edited := own.DeepCopy()
		change(&edited.Webhooks[1])
		return operator.Patch(n.ctx, edited, client.MergeFrom(&own))
	}

	n.must(edit(func(hook *admissionv1.MutatingWebhook) { hook.TimeoutSeconds = new(int32(1)) }))
	for act, err := range map[string]error{
		"hear of Secrets":     edit(func(hook *admissionv1.MutatingWebhook) { hook.Rules[0].Resources = []string{"secrets"} }),
		"hear of every pod":   edit(func(hook *admissionv1.MutatingWebhook) { hook.ObjectSelector = nil }),
		"fail closed":         edit(func(hook *admissionv1.MutatingWebhook) { hook.FailurePolicy = new(admissionv1.Fail) }),
		"use another Service": edit(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.Service.Namespace = n.namespace }),
		"read Secrets":        operator.List(n.ctx, &corev1.SecretList{}, client.InNamespace(lab.Namespace)),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("an operator that tries to %s gets %v, want Forbidden", act, err)
		}
	}
}
