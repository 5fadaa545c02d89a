# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeClaim
    listKind: NodeClaimList
    singular: nodeclaim
    plural: nodeclaims
    categories:
    - karpenter
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
    - name: Capacity
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/capacity-type
    - name: Zone
      type: string
      jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
    - name: Node
      type: string
      jsonPath: .status.nodeName
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ImageID
      type: string
      jsonPath: .status.imageID
      priority: 1
    - name: ID
      type: string
      jsonPath: .status.providerID
      priority: 1
    - name: NodePool
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/nodepool
      priority: 1
    - name: NodeClass
      type: string
      jsonPath: .spec.nodeClassRef.name
      priority: 1
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
      priority: 1
    schema:
      openAPIV3Schema:
        description: A request for one node. Deleting it removes the machine.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The node that is wanted.
            type: object
            required:
            - nodeClassRef
            - requirements
            properties:
              nodeClassRef:
                description: The object that holds the cloud's settings for the node.
                type: object
                required:
                - name
                properties:
                  apiVersion:
                    description: Its API version, as older clients give it.
                    type: string
                  group:
                    description: Its API group. Kaito's claims may leave it empty.
                    type: string
                    pattern: ^[^/]*$
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
              requirements:
                description: Tests that the node's labels must all pass.
                type: array
                maxItems: 100
                items:
                  description: A test of one node label.
                  type: object
                  required:
                  - key
                  - operator
                  properties:
                    key:
                      description: The node label.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      x-kubernetes-validations:
                      - rule: '!self.matches(''^[^/]*karpenter[.]sh(/|$)'') || self in [''karpenter.sh/capacity-type'', ''karpenter.sh/nodepool'']'
                        message: labels under karpenter.sh are reserved, apart from karpenter.sh/capacity-type and karpenter.sh/nodepool
                      - rule: self != 'kubernetes.io/hostname'
                        message: 'kubernetes.io/hostname is reserved: a node has no name until it is launched'
                    operator:
                      description: How to test the label.
                      type: string
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                    values:
                      description: The set for In and NotIn, or the one integer to compare with.
                      type: array
                      items:
                        type: string
                    minValues:
                      description: How many values of the label a launch must keep open.
                      type: integer
                      minimum: 1
                      maximum: 50
                  x-kubernetes-validations:
                  - rule: '!(self.operator in [''In'']) || (has(self.values) ? size(self.values) : 0) > 0'
                    message: list at least one value for In
                  - rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte'']) || ((has(self.values) ? size(self.values)
                      : 0) == 1 && int(self.values[0]) >= 0)'
                    message: Gt, Lt, Gte and Lte take exactly one value, an integer of 0 or more
                  - rule: 'self.operator != ''In'' || !has(self.minValues) || self.minValues <= (has(self.values) ? size(self.values)
                      : 0)'
                    message: minValues cannot exceed the number of values
              taints:
                description: Taints that stay on the node.
                type: array
                items:
                  description: Keeps off the pods that do not tolerate it.
                  type: object
                  required:
                  - effect
                  - key
                  properties:
                    key:
                      description: The taint's key.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    value:
                      description: The taint's value; leave it out for none.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    effect:
                      description: What happens to such pods.
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                    timeAdded:
                      description: When the taint was applied.
                      type: string
                      format: date-time
              startupTaints:
                description: Taints that an agent lifts once the node is set up. Pods need not tolerate them.
                type: array
                items:
                  description: Keeps off the pods that do not tolerate it.
                  type: object
                  required:
                  - effect
                  - key
                  properties:
                    key:
                      description: The taint's key.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    value:
                      description: The taint's value; leave it out for none.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    effect:
                      description: What happens to such pods.
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                    timeAdded:
                      description: When the taint was applied.
                      type: string
                      format: date-time
              expireAfter:
                description: The node's lifetime, or Never.
                type: string
                default: 720h
                pattern: ^(Never|([0-9]+[hms])+)$
              terminationGracePeriod:
                description: How long a drain may last before pods are removed by force.
                type: string
                pattern: ^([0-9]+[hms])+$
              resources:
                description: The room it needs.
                type: object
                properties:
                  requests:
                    description: The least, by resource.
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              kubelet:
                description: Kubelet settings of a v1beta1 claim. Tenon takes them from the node class instead.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: oldSelf == self
              message: a NodeClaim's spec cannot change; delete it and create another
          status:
            description: The machine that answers the claim.
            type: object
            properties:
              conditions:
                description: What the controller last observed.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  description: One aspect of the object's state.
                  type: object
                  required:
                  - lastTransitionTime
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
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?$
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
              providerID:
                description: The cloud's id for the machine.
                type: string
              imageID:
                description: The image that it booted.
                type: string
              nodeName:
                description: Its Node, once registered.
                type: string
              capacity:
                description: All its resources.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              allocatable:
                description: The resources that pods may use.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              lastPodEventTime:
                description: When a pod last came or went.
                type: string
                format: date-time
  - name: v1beta1
    served: true
    storage: false
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
    - name: Capacity
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/capacity-type
    - name: Zone
      type: string
      jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
    - name: Node
      type: string
      jsonPath: .status.nodeName
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ImageID
      type: string
      jsonPath: .status.imageID
      priority: 1
    - name: ID
      type: string
      jsonPath: .status.providerID
      priority: 1
    - name: NodePool
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/nodepool
      priority: 1
    - name: NodeClass
      type: string
      jsonPath: .spec.nodeClassRef.name
      priority: 1
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
      priority: 1
    schema:
      openAPIV3Schema:
        description: A request for one node. Deleting it removes the machine.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The node that is wanted.
            type: object
            required:
            - nodeClassRef
            - requirements
            properties:
              nodeClassRef:
                description: The object that holds the cloud's settings for the node.
                type: object
                required:
                - name
                properties:
                  apiVersion:
                    description: Its API version, as older clients give it.
                    type: string
                  group:
                    description: Its API group. Kaito's claims may leave it empty.
                    type: string
                    pattern: ^[^/]*$
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
              requirements:
                description: Tests that the node's labels must all pass.
                type: array
                maxItems: 100
                items:
                  description: A test of one node label.
                  type: object
                  required:
                  - key
                  - operator
                  properties:
                    key:
                      description: The node label.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      x-kubernetes-validations:
                      - rule: '!self.matches(''^[^/]*karpenter[.]sh(/|$)'') || self in [''karpenter.sh/capacity-type'', ''karpenter.sh/nodepool'']'
                        message: labels under karpenter.sh are reserved, apart from karpenter.sh/capacity-type and karpenter.sh/nodepool
                      - rule: self != 'kubernetes.io/hostname'
                        message: 'kubernetes.io/hostname is reserved: a node has no name until it is launched'
                    operator:
                      description: How to test the label.
                      type: string
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                    values:
                      description: The set for In and NotIn, or the one integer to compare with.
                      type: array
                      items:
                        type: string
                    minValues:
                      description: How many values of the label a launch must keep open.
                      type: integer
                      minimum: 1
                      maximum: 50
                  x-kubernetes-validations:
                  - rule: '!(self.operator in [''In'']) || (has(self.values) ? size(self.values) : 0) > 0'
                    message: list at least one value for In
                  - rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte'']) || ((has(self.values) ? size(self.values)
                      : 0) == 1 && int(self.values[0]) >= 0)'
                    message: Gt, Lt, Gte and Lte take exactly one value, an integer of 0 or more
                  - rule: 'self.operator != ''In'' || !has(self.minValues) || self.minValues <= (has(self.values) ? size(self.values)
                      : 0)'
                    message: minValues cannot exceed the number of values
              taints:
                description: Taints that stay on the node.
                type: array
                items:
                  description: Keeps off the pods that do not tolerate it.
                  type: object
                  required:
                  - effect
                  - key
                  properties:
                    key:
                      description: The taint's key.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    value:
                      description: The taint's value; leave it out for none.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    effect:
                      description: What happens to such pods.
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                    timeAdded:
                      description: When the taint was applied.
                      type: string
                      format: date-time
              startupTaints:
                description: Taints that an agent lifts once the node is set up. Pods need not tolerate them.
                type: array
                items:
                  description: Keeps off the pods that do not tolerate it.
                  type: object
                  required:
                  - effect
                  - key
                  properties:
                    key:
                      description: The taint's key.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    value:
                      description: The taint's value; leave it out for none.
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                    effect:
                      description: What happens to such pods.
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                    timeAdded:
                      description: When the taint was applied.
                      type: string
                      format: date-time
              expireAfter:
                description: The node's lifetime, or Never.
                type: string
                default: 720h
                pattern: ^(Never|([0-9]+[hms])+)$
              terminationGracePeriod:
                description: How long a drain may last before pods are removed by force.
                type: string
                pattern: ^([0-9]+[hms])+$
              resources:
                description: The room it needs.
                type: object
                properties:
                  requests:
                    description: The least, by resource.
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              kubelet:
                description: Kubelet settings of a v1beta1 claim. Tenon takes them from the node class instead.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: oldSelf == self
              message: a NodeClaim's spec cannot change; delete it and create another
          status:
            description: The machine that answers the claim.
            type: object
            properties:
              conditions:
                description: What the controller last observed.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  description: One aspect of the object's state.
                  type: object
                  required:
                  - lastTransitionTime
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
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?$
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
              providerID:
                description: The cloud's id for the machine.
                type: string
              imageID:
                description: The image that it booted.
                type: string
              nodeName:
                description: Its Node, once registered.
                type: string
              capacity:
                description: All its resources.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              allocatable:
                description: The resources that pods may use.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              lastPodEventTime:
                description: When a pod last came or went.
                type: string
                format: date-time
