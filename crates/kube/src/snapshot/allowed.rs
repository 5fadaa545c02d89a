//! Every field that a snapshot may hold. Whatever is not named here stays in the cluster.
//!
//! Each list is paths separated by white space, in the notation of [`super::sieve::Sieve`].

use tenon_model::Kind;

use crate::Resource;

const METADATA: &str = "name namespace uid resourceVersion generation labels finalizers ownerReferences creationTimestamp deletionTimestamp";

const ANNOTATIONS: &str = "
    karpenter.sh/ karpenter.k8s.aws/ karpenter.azure.com/ tenon.dev/ kwok.x-k8s.io/node
    cluster-autoscaler.kubernetes.io/safe-to-evict controller.kubernetes.io/pod-deletion-cost
    kubernetes.io/config.mirror pv.kubernetes.io/bind-completed storageclass.kubernetes.io/is-default-class
    storageclass.beta.kubernetes.io/is-default-class volume.beta.kubernetes.io/storage-class
    volume.kubernetes.io/selected-node";

/// Without `message`, which may quote anything.
const CONDITION: &str = "type status reason lastTransitionTime observedGeneration";

const CONTAINER: &str = "name resources restartPolicy ports>containerPort ports>hostPort ports>hostIP ports>protocol";

const CONTAINER_STATUS: &str = "name resources allocatedResources";

const POD_SPEC: &str = "
    nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName schedulingGates resources
    overhead runtimeClassName priority priorityClassName preemptionPolicy hostNetwork restartPolicy resourceClaims
    terminationGracePeriodSeconds volumes>name volumes>persistentVolumeClaim
    volumes>ephemeral>volumeClaimTemplate>spec";

/// `fsType` stands for a source of which only the presence matters.
const VOLUME_SPEC: &str = "
    capacity accessModes storageClassName nodeAffinity claimRef csi>driver local>fsType hostPath>type
    awsElasticBlockStore>fsType azureDisk>fsType azureFile>readOnly gcePersistentDisk>fsType cinder>fsType
    vsphereVolume>fsType portworxVolume>fsType";

const EC2_NODE_CLASS: &str = "
    spec>amiFamily spec>amiSelectorTerms>alias spec>kubelet spec>instanceStorePolicy
    spec>connectionTracking spec>networkInterfaces
    spec>blockDeviceMappings>deviceName spec>blockDeviceMappings>rootVolume spec>blockDeviceMappings>ebs>volumeSize
    spec>blockDeviceMappings>ebs>volumeType spec>blockDeviceMappings>ebs>iops spec>blockDeviceMappings>ebs>throughput
    status>subnets>zone status>subnets>zoneID status>amis>requirements";

const JOB_SPEC: &str = "parallelism completions suspend activeDeadlineSeconds";

/// One kind of object, and its fields.
pub(super) struct Subject {
    pub resource: Resource,
    pub paths: Vec<String>,
    /// A snapshot without this kind would mislead.
    pub essential: bool,
}

impl Subject {
    fn new(resource: Resource) -> Self {
        let bare = Self { resource, paths: Vec::new(), essential: false };
        bare.metadata("metadata>").with("status>conditions>", CONDITION)
    }

    fn with(mut self, prefix: &str, paths: &str) -> Self {
        self.paths.extend(paths.split_whitespace().map(|path| format!("{prefix}{path}")));
        self
    }

    fn essential(self) -> Self {
        Self { essential: true, ..self }
    }

    fn metadata(self, at: &str) -> Self {
        self.with(at, METADATA).with(&format!("{at}annotations>"), ANNOTATIONS)
    }

    fn pod(self, at: &str) -> Self {
        self.metadata(&format!("{at}metadata>"))
            .with(&format!("{at}spec>"), POD_SPEC)
            .with(&format!("{at}spec>containers>"), CONTAINER)
            .with(&format!("{at}spec>initContainers>"), CONTAINER)
    }

    fn workload(self) -> Self {
        self.with("spec>", "replicas selector").pod("spec>template>")
    }
}

pub(super) fn subjects() -> Vec<Subject> {
    let of = |api_version, kind, plural| Subject::new(Resource::new(api_version, kind, plural));
    let mut subjects: Vec<_> = Kind::ALL.iter().copied().map(followed).collect();
    subjects.extend([
        Subject::new(Resource::EC2_NODE_CLASS).with("", EC2_NODE_CLASS),
        of("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses")
            .with("spec>", "imageFamily osDiskSizeGB maxPods kubelet"),
        of("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses").with("", "value globalDefault preemptionPolicy"),
        of("node.k8s.io/v1", "RuntimeClass", "runtimeclasses").with("", "handler overhead scheduling"),
        of("v1", "LimitRange", "limitranges").with("", "spec"),
        of("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
            .with("spec>", "scaleTargetRef minReplicas maxReplicas"),
        of("batch/v1", "Job", "jobs")
            .workload()
            .with("spec>", JOB_SPEC)
            .with("status>", "active succeeded completionTime"),
        of("batch/v1", "CronJob", "cronjobs")
            .with("spec>", "schedule timeZone suspend concurrencyPolicy")
            .with("spec>jobTemplate>spec>", JOB_SPEC)
            .pod("spec>jobTemplate>spec>template>"),
    ]);
    subjects
}

fn followed(kind: Kind) -> Subject {
    let subject = Subject::new(Resource::of(kind, Resource::KWOK_NODE_CLASS));
    match kind {
        Kind::Namespace => subject,
        Kind::StorageClass => subject.with("", "provisioner volumeBindingMode allowedTopologies"),
        Kind::Volume => subject.with("spec>", VOLUME_SPEC),
        Kind::VolumeClaim => subject.with("", "spec status>phase"),
        Kind::CapacityBuffer | Kind::NodeClass | Kind::NodeOverlay | Kind::CsiNode => subject.with("", "spec"),
        // The template's annotations stay whole, because they count in the hash by which nodes drift.
        Kind::NodePool => {
            subject.with("", "spec").with("status>", "resources nodes nodeClassObservedGeneration").essential()
        }
        Kind::DaemonSet => subject.with("spec>", "selector").pod("spec>template>").essential(),
        Kind::Service => subject.with("spec>", "selector"),
        Kind::PodDisruptionBudget => subject
            .with("", "spec")
            .with("status>", "disruptionsAllowed currentHealthy desiredHealthy expectedPods observedGeneration"),
        Kind::PodTemplate => subject.pod("template>"),
        Kind::Deployment => subject.workload().with("spec>", "strategy paused"),
        Kind::ReplicaSet | Kind::ReplicationController => subject.workload(),
        Kind::StatefulSet => subject
            .workload()
            .with("spec>", "ordinals podManagementPolicy volumeClaimTemplates>spec")
            .metadata("spec>volumeClaimTemplates>metadata>"),
        Kind::NodeClaim => subject
            .with("", "spec")
            .with("status>", "providerID imageID nodeName capacity allocatable lastPodEventTime")
            .essential(),
        Kind::Node => {
            subject.with("spec>", "providerID taints unschedulable").with("status>", "capacity allocatable").essential()
        }
        Kind::VolumeAttachment => subject.with("spec>", "attacher nodeName source>persistentVolumeName"),
        Kind::Pod => subject
            .pod("")
            .with("status>", "phase nominatedNodeName startTime resize resources allocatedResources")
            .with("status>containerStatuses>", CONTAINER_STATUS)
            .with("status>initContainerStatuses>", CONTAINER_STATUS)
            .essential(),
    }
}
