# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodePool
    listKind: NodePoolList
    singular: nodepool
    plural: nodepools
    categories:
    - karpenter
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
    additionalPrinterColumns:
    - name: NodeClass
      type: string
      jsonPath: .spec.template.spec.nodeClassRef.name
    - name: Nodes
      type: string
      jsonPath: .status.nodes
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Weight
      type: integer
      jsonPath: .spec.weight
      priority: 1
    - name: CPU
      type: string
      jsonPath: .status.resources.cpu
      priority: 1
    - name: Memory
      type: string
      jsonPath: .status.resources.memory
      priority: 1
    schema:
      openAPIV3Schema:
        description: A set of nodes that the autoscaler may launch.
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
            description: What the pool launches, and how much of it.
            type: object
            required:
            - template
            properties:
              template:
                description: The nodes that the pool may launch.
                type: object
                required:
                - spec
                properties:
                  metadata:
                    description: What the pool's NodeClaims and nodes carry.
                    type: object
                    properties:
                      labels:
                        description: Labels for every node.
                        type: object
                        maxProperties: 100
                        additionalProperties:
                          type: string
                          maxLength: 63
                          pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                        x-kubernetes-map-type: atomic
                        x-kubernetes-validations:
                        - rule: self.all(key, !key.matches('^[^/]*karpenter[.]sh(/|$)') || key in ['karpenter.sh/capacity-type'])
                          message: labels under karpenter.sh are reserved, apart from karpenter.sh/capacity-type
                        - rule: self.all(key, key != 'kubernetes.io/hostname')
                          message: 'kubernetes.io/hostname is reserved: a node has no name until it is launched'
                      annotations:
                        description: Annotations for every node.
                        type: object
                        additionalProperties:
                          type: string
                  spec:
                    description: The spec that the pool's NodeClaims start from.
                    type: object
                    required:
                    - nodeClassRef
                    - requirements
                    properties:
                      nodeClassRef:
                        description: The object that holds the cloud's settings for the node.
                        type: object
                        required:
                        - group
                        - kind
                        - name
                        properties:
                          group:
                            description: Its API group, without a version.
                            type: string
                            minLength: 1
                            pattern: ^[^/]*$
                          kind:
                            description: Its kind.
                            type: string
                            minLength: 1
                          name:
                            description: Its name.
                            type: string
                            minLength: 1
                        x-kubernetes-validations:
                        - rule: oldSelf.group == self.group
                          message: a NodePool cannot move to a node class of another group
                        - rule: oldSelf.kind == self.kind
                          message: a NodePool cannot move to a node class of another kind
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
                              - rule: '!self.matches(''^[^/]*karpenter[.]sh(/|$)'') || self in [''karpenter.sh/capacity-type'']'
                                message: labels under karpenter.sh are reserved, apart from karpenter.sh/capacity-type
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
                          - rule: 'self.operator != ''In'' || !has(self.minValues) || self.minValues <= (has(self.values)
                              ? size(self.values) : 0)'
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
              disruption:
                description: When the pool's nodes may be removed or replaced.
                type: object
                properties:
                  consolidationPolicy:
                    description: Which nodes consolidation may take.
                    type: string
                    default: WhenEmptyOrUnderutilized
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                  consolidateAfter:
                    description: How long after a pod came or went a node is left alone, or Never.
                    type: string
                    default: 0s
                    pattern: ^(Never|([0-9]+[hms])+)$
                  budgets:
                    description: The strictest active budget wins.
                    type: array
                    default:
                    - nodes: 10%
                    maxItems: 50
                    items:
                      description: A cap on the nodes that are disrupted at once.
                      type: object
                      required:
                      - nodes
                      properties:
                        nodes:
                          description: A count, or a percentage of the pool.
                          type: string
                          default: 10%
                          pattern: ^([0-9]+|([0-9]{1,2}|100)%)$
                        reasons:
                          description: The reasons it caps; all if left out.
                          type: array
                          maxItems: 50
                          items:
                            type: string
                            enum:
                            - Underutilized
                            - Empty
                            - Drifted
                          x-kubernetes-list-type: set
                        schedule:
                          description: When the cap starts to apply, as a cron line in UTC. Without one it always applies.
                          type: string
                          pattern: ^@(hourly|daily|midnight|weekly|monthly|yearly|annually)|(.+\s){4}.+$
                        duration:
                          description: How long it then applies, in hours and minutes.
                          type: string
                          pattern: ^[0-9]+(h|m|h[0-9]+m)(0s)?$
                      x-kubernetes-validations:
                      - rule: has(self.duration) == has(self.schedule)
                        message: give both schedule and duration, or neither
                default:
                  consolidateAfter: 0s
              limits:
                description: The most capacity that the pool's nodes may add up to, by resource.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              weight:
                description: Heavier pools are used first.
                type: integer
                format: int32
                minimum: 1
                maximum: 100
              replicas:
                description: 'Makes the pool static: it keeps this many nodes.'
                type: integer
                format: int64
                minimum: 0
            x-kubernetes-validations:
            - rule: has(oldSelf.replicas) == has(self.replicas)
              message: replicas cannot be added or removed; create another NodePool
            - rule: '!(has(self.replicas) && has(self.limits)) || size(self.limits) == (''nodes'' in self.limits ? 1 : 0)'
              message: a NodePool with replicas can limit nothing but nodes
            - rule: '!(has(self.replicas) && has(self.weight))'
              message: a NodePool with replicas takes no weight
          status:
            description: What the pool holds.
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
              nodes:
                description: The number of its nodes.
                type: integer
                format: int64
                default: 0
              resources:
                description: Their capacity, added up.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              nodeClassObservedGeneration:
                description: The node class's generation when it was last read.
                type: integer
                format: int64
