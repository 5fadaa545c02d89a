# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: aksnodeclasses.karpenter.azure.com
spec:
  group: karpenter.azure.com
  scope: Cluster
  names:
    kind: AKSNodeClass
    listKind: AKSNodeClassList
    singular: aksnodeclass
    plural: aksnodeclasses
    categories:
    - karpenter
    - nap
    shortNames:
    - aksnc
    - aksncs
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ImageFamily
      type: string
      jsonPath: .spec.imageFamily
      priority: 1
    schema:
      openAPIV3Schema:
        description: Settings for AKS nodes.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How the nodes are set up.
            type: object
            properties:
              artifactStreaming:
                description: Starting containers before their images are pulled.
                type: object
                properties:
                  enabled:
                    description: Turns it on.
                    type: boolean
              fipsMode:
                description: Whether the image is FIPS-compliant.
                type: string
                enum:
                - FIPS
                - Disabled
              gpu:
                description: For GPU sizes.
                type: object
                properties:
                  mode:
                    description: Whether AKS adds the driver.
                    type: string
                    enum:
                    - Driver
                    - None
                    default: Driver
              imageFamily:
                description: The operating system.
                type: string
                enum:
                - Ubuntu
                - Ubuntu2204
                - Ubuntu2404
                - AzureLinux
                default: Ubuntu
              kubelet:
                description: Settings of the kubelet.
                type: object
                properties:
                  allowedUnsafeSysctls:
                    description: Unsafe sysctls, or patterns of them, that pods may set.
                    type: array
                    items:
                      type: string
                  containerLogMaxFiles:
                    description: Log files kept for a container.
                    type: integer
                    format: int32
                    minimum: 2
                    default: 5
                  containerLogMaxSize:
                    description: The size at which a log is rotated.
                    type: string
                    pattern: ^\d+([EPTGMK]i?)$
                    default: 50Mi
                  cpuCFSQuota:
                    description: Whether CPU limits are enforced.
                    type: boolean
                    default: true
                  cpuCFSQuotaPeriod:
                    description: The period over which they are.
                    type: string
                    default: 100ms
                  cpuManagerPolicy:
                    description: Whether pods get cores of their own.
                    type: string
                    enum:
                    - none
                    - static
                    default: none
                  failSwapOn:
                    description: Whether the kubelet refuses to start with swap.
                    type: boolean
                  imageGCHighThresholdPercent:
                    description: Disk use at which images are removed.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 100
                  imageGCLowThresholdPercent:
                    description: Disk use at which that stops.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 100
                  podPidsLimit:
                    description: The most processes in a pod.
                    type: integer
                    format: int64
                  topologyManagerPolicy:
                    description: How resources are aligned with NUMA nodes.
                    type: string
                    enum:
                    - restricted
                    - best-effort
                    - none
                    - single-numa-node
                    default: none
                x-kubernetes-validations:
                - rule: '!has(self.imageGCLowThresholdPercent) || !has(self.imageGCHighThresholdPercent) || self.imageGCLowThresholdPercent
                    < self.imageGCHighThresholdPercent'
                  message: imageGCLowThresholdPercent must be < imageGCHighThresholdPercent
              linuxOSConfig:
                description: Settings of the operating system.
                type: object
                properties:
                  swapFileSize:
                    description: The size of a swap file.
                    type: string
                    pattern: ^\d+([EPTGMK]i?)$
                  sysctls:
                    description: Kernel parameters.
                    type: object
                    properties:
                      fsAioMaxNr:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 65536
                        maximum: 6553500
                      fsFileMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 8192
                        maximum: 12000500
                      fsInotifyMaxUserWatches:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 781250
                        maximum: 2097152
                      fsNrOpen:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 8192
                        maximum: 20000500
                      kernelThreadsMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 20
                        maximum: 513785
                      netCoreNetdevMaxBacklog:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 1000
                        maximum: 3240000
                      netCoreOptmemMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 20480
                        maximum: 4194304
                      netCoreRmemDefault:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 212992
                        maximum: 134217728
                      netCoreRmemMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 212992
                        maximum: 134217728
                      netCoreSomaxconn:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 4096
                        maximum: 3240000
                      netCoreWmemDefault:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 212992
                        maximum: 134217728
                      netCoreWmemMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 212992
                        maximum: 134217728
                      netIPv4NeighDefaultGcThresh1:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 128
                        maximum: 80000
                      netIPv4NeighDefaultGcThresh2:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 512
                        maximum: 90000
                      netIPv4NeighDefaultGcThresh3:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 1024
                        maximum: 100000
                      netIPv4TCPFinTimeout:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 5
                        maximum: 120
                      netIPv4TCPKeepaliveIntvl:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 10
                        maximum: 90
                      netIPv4TCPKeepaliveProbes:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 15
                      netIPv4TCPKeepaliveTime:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 30
                        maximum: 432000
                      netIPv4TCPMaxSynBacklog:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 128
                        maximum: 3240000
                      netIPv4TCPMaxTwBuckets:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 8000
                        maximum: 1440000
                      netNetfilterNfConntrackBuckets:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 65536
                        maximum: 524288
                      netNetfilterNfConntrackMax:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 131072
                        maximum: 2097152
                      vmMaxMapCount:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 65530
                        maximum: 262144
                      vmSwappiness:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 100
                      vmVfsCachePressure:
                        description: That sysctl.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 100
                      netIPv4IPLocalPortRange:
                        description: The first and last port for outgoing connections.
                        type: string
                        pattern: ^\d+ \d+$
                      netIPv4TCPTwReuse:
                        description: Whether sockets in TIME-WAIT are reused.
                        type: boolean
                    x-kubernetes-validations:
                    - rule: '!has(self.netCoreRmemDefault) || !has(self.netCoreRmemMax) || self.netCoreRmemDefault <= self.netCoreRmemMax'
                      message: netCoreRmemDefault must be <= netCoreRmemMax
                    - rule: '!has(self.netCoreWmemDefault) || !has(self.netCoreWmemMax) || self.netCoreWmemDefault <= self.netCoreWmemMax'
                      message: netCoreWmemDefault must be <= netCoreWmemMax
                    - rule: '!has(self.netIPv4NeighDefaultGcThresh1) || !has(self.netIPv4NeighDefaultGcThresh2) || self.netIPv4NeighDefaultGcThresh1
                        <= self.netIPv4NeighDefaultGcThresh2'
                      message: netIPv4NeighDefaultGcThresh1 must be <= netIPv4NeighDefaultGcThresh2
                    - rule: '!has(self.netIPv4NeighDefaultGcThresh2) || !has(self.netIPv4NeighDefaultGcThresh3) || self.netIPv4NeighDefaultGcThresh2
                        <= self.netIPv4NeighDefaultGcThresh3'
                      message: netIPv4NeighDefaultGcThresh2 must be <= netIPv4NeighDefaultGcThresh3
                    - rule: '!has(self.netIPv4IPLocalPortRange) || (int(self.netIPv4IPLocalPortRange.split('' '')[0]) >= 1024
                        && int(self.netIPv4IPLocalPortRange.split('' '')[0]) <= 60999 && int(self.netIPv4IPLocalPortRange.split(''
                        '')[1]) >= 32768 && int(self.netIPv4IPLocalPortRange.split('' '')[1]) <= 65535 && int(self.netIPv4IPLocalPortRange.split(''
                        '')[0]) <= int(self.netIPv4IPLocalPortRange.split('' '')[1]))'
                      message: the port range runs from one of 1024 to 60999 up to one of 32768 to 65535
                  transparentHugePageDefrag:
                    description: When memory is compacted for them.
                    type: string
                    enum:
                    - always
                    - madvise
                    - never
                    - defer
                    - defer+madvise
                  transparentHugePageEnabled:
                    description: When huge pages are used.
                    type: string
                    enum:
                    - always
                    - madvise
                    - never
              localDNS:
                description: A DNS cache on each node.
                type: object
                required:
                - kubeDNSOverrides
                - mode
                - vnetDNSOverrides
                properties:
                  mode:
                    description: Whether it runs.
                    type: string
                    enum:
                    - Preferred
                    - Required
                    - Disabled
                  kubeDNSOverrides:
                    description: For pods that use the cluster's DNS.
                    type: array
                    maxItems: 100
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - zone
                    items:
                      description: How one zone is served.
                      type: object
                      required:
                      - cacheDuration
                      - forwardDestination
                      - forwardPolicy
                      - maxConcurrent
                      - protocol
                      - queryLogging
                      - serveStale
                      - serveStaleDuration
                      - zone
                      properties:
                        zone:
                          description: The DNS zone.
                          type: string
                          minLength: 1
                          maxLength: 254
                          pattern: ^(\.|[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?)*\.?)$
                        cacheDuration:
                          description: How long answers are kept.
                          type: string
                          pattern: ^([0-9]+[smh])+$
                        forwardDestination:
                          description: Who answers.
                          type: string
                          enum:
                          - ClusterCoreDNS
                          - VnetDNS
                        forwardPolicy:
                          description: How a server is picked.
                          type: string
                          enum:
                          - Sequential
                          - RoundRobin
                          - Random
                        maxConcurrent:
                          description: The most queries at once.
                          type: integer
                          format: int32
                          minimum: 0
                        protocol:
                          description: How queries are forwarded.
                          type: string
                          enum:
                          - PreferUDP
                          - ForceTCP
                        queryLogging:
                          description: What is logged.
                          type: string
                          enum:
                          - Error
                          - Log
                        serveStale:
                          description: When an expired answer is given.
                          type: string
                          enum:
                          - Verify
                          - Immediate
                          - Disable
                        serveStaleDuration:
                          description: For how long.
                          type: string
                          pattern: ^([0-9]+[smh])+$
                      x-kubernetes-validations:
                      - rule: self.forwardDestination != 'VnetDNS' || !self.zone.endsWith('cluster.local')
                        message: VnetDNS lacks cluster.local
                      - rule: self.serveStale != 'Verify' || self.protocol != 'ForceTCP'
                        message: Verify cannot go with ForceTCP
                    x-kubernetes-validations:
                    - rule: self.exists(o, o.zone == '.') && self.exists(o, o.zone == 'cluster.local')
                      message: give . and cluster.local
                  vnetDNSOverrides:
                    description: For the node, and pods that use its DNS.
                    type: array
                    maxItems: 100
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - zone
                    items:
                      description: How one zone is served.
                      type: object
                      required:
                      - cacheDuration
                      - forwardDestination
                      - forwardPolicy
                      - maxConcurrent
                      - protocol
                      - queryLogging
                      - serveStale
                      - serveStaleDuration
                      - zone
                      properties:
                        zone:
                          description: The DNS zone.
                          type: string
                          minLength: 1
                          maxLength: 254
                          pattern: ^(\.|[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?)*\.?)$
                        cacheDuration:
                          description: How long answers are kept.
                          type: string
                          pattern: ^([0-9]+[smh])+$
                        forwardDestination:
                          description: Who answers.
                          type: string
                          enum:
                          - ClusterCoreDNS
                          - VnetDNS
                        forwardPolicy:
                          description: How a server is picked.
                          type: string
                          enum:
                          - Sequential
                          - RoundRobin
                          - Random
                        maxConcurrent:
                          description: The most queries at once.
                          type: integer
                          format: int32
                          minimum: 0
                        protocol:
                          description: How queries are forwarded.
                          type: string
                          enum:
                          - PreferUDP
                          - ForceTCP
                        queryLogging:
                          description: What is logged.
                          type: string
                          enum:
                          - Error
                          - Log
                        serveStale:
                          description: When an expired answer is given.
                          type: string
                          enum:
                          - Verify
                          - Immediate
                          - Disable
                        serveStaleDuration:
                          description: For how long.
                          type: string
                          pattern: ^([0-9]+[smh])+$
                      x-kubernetes-validations:
                      - rule: self.forwardDestination != 'VnetDNS' || !self.zone.endsWith('cluster.local')
                        message: VnetDNS lacks cluster.local
                      - rule: self.serveStale != 'Verify' || self.protocol != 'ForceTCP'
                        message: Verify cannot go with ForceTCP
                    x-kubernetes-validations:
                    - rule: self.exists(o, o.zone == '.') && self.exists(o, o.zone == 'cluster.local')
                      message: give . and cluster.local
                    - rule: self.all(o, o.forwardDestination != 'ClusterCoreDNS' || o.zone.endsWith('cluster.local'))
                      message: CoreDNS gets only cluster.local
              maxPods:
                description: The most pods on a node.
                type: integer
                format: int32
                minimum: 10
                maximum: 250
              osDiskSizeGB:
                description: The size of the system disk.
                type: integer
                format: int32
                minimum: 30
                maximum: 2048
                default: 128
              security:
                description: Protections.
                type: object
                properties:
                  encryptionAtHost:
                    description: Encrypt disks on the host.
                    type: boolean
                  trustedLaunch:
                    description: Trusted Launch.
                    type: object
                    properties:
                      secureBoot:
                        description: Boot only signed code.
                        type: boolean
                      vtpm:
                        description: Add a virtual TPM.
                        type: boolean
              tags:
                description: Tags for the machines. A change applies in place.
                type: object
                additionalProperties:
                  type: string
                x-kubernetes-validations:
                - rule: self.all(k, size(k) <= 512 && size(self[k]) <= 256)
                  message: a key has at most 512 characters, and a value 256
                - rule: self.all(k, !k.matches('[<>%&?\\\\]'))
                  message: a key cannot hold <, >, %, &, ? or a backslash
              vnetSubnetID:
                description: The subnet, if not the cluster's.
                type: string
                pattern: (?i)^/subscriptions/[^/]+/resourceGroups/[-\w().]{0,89}[-\w()]/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+$
            x-kubernetes-validations:
            - rule: 'self.?fipsMode.orValue('''') != ''FIPS'' || self.imageFamily in [''Ubuntu'', (self.?security.?trustedLaunch.?secureBoot.orValue(false)
                || self.?security.?trustedLaunch.?vtpm.orValue(false)) ? ''Ubuntu2204'' : ''AzureLinux'']'
              message: FIPS needs Ubuntu, AzureLinux without Trusted Launch, or Ubuntu2204 with it
            - rule: '!self.?linuxOSConfig.?swapFileSize.hasValue() || !self.?kubelet.?failSwapOn.orValue(true)'
              message: 'a swap file needs kubelet.failSwapOn: false'
          status:
            description: What the spec was resolved to.
            type: object
            properties:
              conditions:
                description: What the controller last observed.
                type: array
                items:
                  description: One aspect of the object's state.
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  properties:
                    type:
                      description: The aspect, such as Ready.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, in one word.
                      type: string
                      maxLength: 1024
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)$
                    message:
                      description: Why, in a sentence.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation that was judged.
                      type: integer
                      format: int64
                      minimum: 0
              images:
                description: Written by Karpenter. Tenon leaves the image to AKS.
                type: array
                items:
                  description: One image.
                  type: object
                  required:
                  - id
                  - requirements
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    requirements:
                      description: What a size must meet.
                      type: array
                      items:
                        description: On a label.
                        type: object
                        required:
                        - key
                        - operator
                        properties:
                          key:
                            description: The label.
                            type: string
                          operator:
                            description: How.
                            type: string
                          values:
                            description: Its operands.
                            type: array
                            items:
                              type: string
              kubernetesVersion:
                description: The version that new nodes get.
                type: string
              localDNSState:
                description: Whether new nodes get the DNS cache.
                type: string
                enum:
                - Enabled
                - Disabled
