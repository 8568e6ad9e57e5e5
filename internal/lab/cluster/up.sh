# Starts a cluster of one node, and returns when it takes pods. $1 is the archive of its one image, and $2 that image's name.
# Cgroups are off, and the pods' network enforces no NetworkPolicy.
set -eu
ip link set lo up
for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs $dir; done
mount --make-rshared /
mkdir -p /run/cluster/cni
cd /run/cluster
export HOME=$PWD KUBECONFIG=$PWD/admin GOGC=400
start() { "$@" >"$1.log" 2>&1 & }
await() {
  for _ in $(seq 1200); do
    "$@" >await.log 2>&1 && return
    sleep 0.2
  done
  echo "gave up waiting for $*"
  tail -n 5 ./*.log
  exit 1
}

cat >cni/pods.conflist <<EOF
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}}]}
EOF
cat >containerd.toml <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:1"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
EOF
cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: $PWD/plugins
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: 127.0.0.1
EOF
cat >admin <<EOF
{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
 "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}], "users": [{"name": "c", "user": {"token": "admin"}}]}
EOF
printf '%s\n' admin,admin,1,system:masters user,user,2 nobody,nobody,3 >tokens
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key

start etcd --data-dir etcd-data
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
  --cert-dir certificates --token-auth-file tokens --authorization-mode RBAC --service-cluster-ip-range 10.89.0.0/24 \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://cluster.example.com \
  --kubelet-preferred-address-types InternalIP --disable-admission-plugins TaintNodesByCondition
start containerd --config containerd.toml
await ctr version
ctr -n k8s.io images import --index-name localhost/pause:1 - <&4 >/dev/null
ctr -n k8s.io images import --index-name "$2" "$1" >/dev/null
await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig admin --leader-elect=false --secure-port 0 \
  --controllers serviceaccount-controller,root-ca-certificate-publisher-controller,garbage-collector-controller
start kube-scheduler --kubeconfig admin --leader-elect=false --secure-port 0
start kubelet --kubeconfig admin --config kubelet.yaml --hostname-override 127.0.0.1

# The user has the rights that docs/kubernetes.md lists.
kubectl create -f - >/dev/null <<EOF
{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "enforced", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"}, "handler": "runc"}
{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "rooms"}, "rules": [
  {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "delete"]},
  {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create", "get"]},
  {"apiGroups": [""], "resources": ["events"], "verbs": ["list"]},
  {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": ["create", "list", "delete"]}]}
{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "rooms"},
  "roleRef": {"kind": "ClusterRole", "name": "rooms"}, "subjects": [{"kind": "User", "name": "user"}]}
EOF
await kubectl wait --for condition=Ready node/127.0.0.1
for namespace in default restricted enforced; do await kubectl get -n $namespace serviceaccount default; done
