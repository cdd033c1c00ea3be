// Package alerts reads the chart's alerting rules.
package alerts

import (
	"slices"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/gpuwright/gpuwright/charts"
)

// Rules is a rule file of Prometheus, and also the spec of a PrometheusRule.
type Rules struct {
	Groups []RuleGroup `json:"groups"`
}

// RuleGroup is alerts that are evaluated together.
type RuleGroup struct {
	Name  string  `json:"name"`
	Rules []Alert `json:"rules"`
}

// Alert is an alerting rule.
type Alert struct {
	Name        string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// Shipped are the chart's. They are shared, and must not be changed.
var Shipped = sync.OnceValue(func() (rules Rules) {
	text, err := charts.FS.ReadFile(charts.AlertsFile)
	utilruntime.Must(err)
	utilruntime.Must(yaml.UnmarshalStrict(text, &rules))
	return rules
})

// All lists the alerts of every group.
func (r Rules) All() (alerts []Alert) {
	for _, group := range r.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts
}

// Without leaves out the named alerts, and any group that has no other.
func (r Rules) Without(names []string) Rules {
	kept := Rules{Groups: []RuleGroup{}}
	for _, group := range r.Groups {
		group.Rules = slices.DeleteFunc(slices.Clone(group.Rules), func(alert Alert) bool { return slices.Contains(names, alert.Name) })
		if len(group.Rules) > 0 {
			kept.Groups = append(kept.Groups, group)
		}
	}
	return kept
}
