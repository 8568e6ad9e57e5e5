package kubernetes

import "slices"

// These are the parts of Kubernetes' objects that a room writes or reads.

type metadata struct {
	Name        string            `json:"name"`
	UID         string            `json:"uid,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Owners      []owner           `json:"ownerReferences,omitempty"`
	Deleted     string            `json:"deletionTimestamp,omitempty"`
}

type typeOf struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type owner struct {
	typeOf
	Name string `json:"name"`
	UID  string `json:"uid"`
}

type list[T any] struct {
	Items []T `json:"items"`
}

type podObject struct {
	typeOf
	Metadata metadata  `json:"metadata"`
	Spec     podSpec   `json:"spec"`
	Status   podStatus `json:"status,omitzero"`
}

func (p podObject) container(name string) container {
	if i := slices.IndexFunc(p.Spec.Containers, func(c container) bool { return c.Name == name }); i >= 0 {
		return p.Spec.Containers[i]
	}
	return container{}
}

type podSpec struct {
	Containers      []container       `json:"containers"`
	Sidecars        []container       `json:"initContainers,omitempty"`
	Volumes         []volume          `json:"volumes"`
	Security        podSecurity       `json:"securityContext"`
	NodeSelector    map[string]string `json:"nodeSelector"`
	Hostname        string            `json:"hostname"`
	RuntimeClass    string            `json:"runtimeClassName,omitempty"`
	RestartPolicy   string            `json:"restartPolicy"`
	Deadline        int64             `json:"activeDeadlineSeconds"`
	Grace           int64             `json:"terminationGracePeriodSeconds"`
	Token           bool              `json:"automountServiceAccountToken"`
	ServiceLinks    bool              `json:"enableServiceLinks"`
	HostNetwork     bool              `json:"hostNetwork,omitempty"`
	HostPID         bool              `json:"hostPID,omitempty"`
	HostIPC         bool              `json:"hostIPC,omitempty"`
	SharedProcesses bool              `json:"shareProcessNamespace,omitempty"`
}

type podSecurity struct {
	NonRoot bool     `json:"runAsNonRoot"`
	User    int      `json:"runAsUser"`
	Group   int      `json:"runAsGroup"`
	Seccomp profile  `json:"seccompProfile"`
	Sysctls []sysctl `json:"sysctls,omitempty"`
}

type profile struct {
	Type string `json:"type"`
}

type sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type volume struct {
	Name     string    `json:"name"`
	EmptyDir *emptyDir `json:"emptyDir"` // nil in a volume of another kind
}

type emptyDir struct {
	SizeLimit string `json:"sizeLimit,omitempty"`
}

type container struct {
	Name      string            `json:"name"`
	Image     string            `json:"image"`
	Command   []string          `json:"command"`
	Dir       string            `json:"workingDir"`
	Env       []envVar          `json:"env,omitempty"`
	EnvFrom   []struct{}        `json:"envFrom,omitempty"`
	Mounts    []volumeMount     `json:"volumeMounts"`
	Devices   []struct{}        `json:"volumeDevices,omitempty"`
	Security  containerSecurity `json:"securityContext"`
	Resources resources         `json:"resources"`
	Lifecycle struct {
		PostStart struct {
			Exec struct {
				Command []string `json:"command"`
			} `json:"exec"`
		} `json:"postStart"`
	} `json:"lifecycle,omitzero"`
	MessagePolicy string `json:"terminationMessagePolicy"`
}

type envVar struct {
	Name string `json:"name"`
	From struct {
		Secret    *struct{} `json:"secretKeyRef,omitempty"`
		ConfigMap *struct{} `json:"configMapKeyRef,omitempty"`
	} `json:"valueFrom,omitzero"`
}

type volumeMount struct {
	Volume   string `json:"name"`
	Path     string `json:"mountPath"`
	SubPath  string `json:"subPath,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

type containerSecurity struct {
	User         *int `json:"runAsUser,omitempty"`
	Privileged   bool `json:"privileged"`
	Escalation   bool `json:"allowPrivilegeEscalation"`
	ReadOnlyRoot bool `json:"readOnlyRootFilesystem"`
	Capabilities struct {
		Add  []string `json:"add,omitempty"`
		Drop []string `json:"drop"`
	} `json:"capabilities"`
}

type resources struct {
	Limits   amounts `json:"limits,omitzero"`
	Requests amounts `json:"requests,omitzero"`
}

type amounts struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

// A cause is the reason and the message in a status, a condition, a container's state or an event.
type cause struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type podStatus struct {
	cause
	Phase      string `json:"phase"`
	Conditions []struct {
		cause
		Type string `json:"type"`
	} `json:"conditions"`
	Containers []struct {
		Name  string `json:"name"`
		State struct {
			Waiting    cause  `json:"waiting"`
			Terminated *cause `json:"terminated"`
		} `json:"state"`
	} `json:"containerStatuses"`
	IPs []struct {
		IP string `json:"ip"`
	} `json:"podIPs"`
}

type event struct {
	cause
	Type string `json:"type"`
}

type policyObject struct {
	typeOf
	Metadata metadata   `json:"metadata"`
	Spec     policySpec `json:"spec"`
}

type policySpec struct {
	Pods    selector `json:"podSelector"`
	Types   []string `json:"policyTypes"`
	Ingress []rule   `json:"ingress,omitempty"`
	Egress  []rule   `json:"egress,omitempty"`
}

type rule struct {
	From []peer `json:"from,omitempty"`
	To   []peer `json:"to,omitempty"`
}

type peer struct {
	Pods selector `json:"podSelector"`
}

type selector struct {
	Labels      map[string]string `json:"matchLabels,omitempty"`
	Expressions []struct {
		Key      string   `json:"key"`
		Operator string   `json:"operator"`
		Values   []string `json:"values"`
	} `json:"matchExpressions,omitempty"`
}

// selects reports whether the selector matches a pod's labels. An operator that it does not know counts as a match.
func (s selector) selects(labels map[string]string) bool {
	for key, want := range s.Labels {
		if value, has := labels[key]; !has || value != want {
			return false
		}
	}
	for _, e := range s.Expressions {
		value, has := labels[e.Key]
		among := has && slices.Contains(e.Values, value)
		if e.Operator == "In" && !among || e.Operator == "NotIn" && among || e.Operator == "Exists" && !has || e.Operator == "DoesNotExist" && has {
			return false
		}
	}
	return true
}
