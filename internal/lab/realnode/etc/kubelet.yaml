apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: /etc/kubernetes/kubelet.crt
tlsPrivateKeyFile: /etc/kubernetes/kubelet.key
authentication:
  x509:
    clientCAFile: /etc/kubernetes/ca.crt
registerWithTaints: {{.Taints}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# The lab has no DNS. Lookups fail at once here, and pods get no warning event.
clusterDNS: [{{.Gateway}}]
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volumeplugins
# The disk is the machine's, and a collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi
# The default pauses grow from 10 seconds to 5 minutes.
crashLoopBackOff:
  maxContainerRestartPeriod: 3s
# Otherwise a preloaded image would have to be pulled, once it has been under a mirror's name.
imagePullCredentialsVerificationPolicy: NeverVerify
{{- if .Brisk}}
nodeStatusUpdateFrequency: 3s
nodeStatusReportFrequency: 5m
syncFrequency: 15s
{{- end}}
featureGates:
{{- range $name, $on := .FeatureGates}}
  {{$name}}: {{$on}}
{{- end}}
