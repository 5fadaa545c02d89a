# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeOverlay
    listKind: NodeOverlayList
    singular: nodeoverlay
    plural: nodeoverlays
    categories:
    - karpenter
    shortNames:
    - overlays
  versions:
  - name: v1alpha1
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
    - name: Weight
      type: integer
      jsonPath: .spec.weight
      priority: 1
    schema:
      openAPIV3Schema:
        description: A correction to the prices or resources of instance types.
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
            description: Which instance types to correct, and how.
            type: object
            required:
            - requirements
            properties:
              requirements:
                description: Selects the offerings to correct.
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
                  x-kubernetes-validations:
                  - rule: '!(self.operator in [''In'', ''NotIn'']) || (has(self.values) ? size(self.values) : 0) > 0'
                    message: list at least one value for In or NotIn
                  - rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte'']) || ((has(self.values) ? size(self.values)
                      : 0) == 1 && int(self.values[0]) >= 0)'
                    message: Gt, Lt, Gte and Lte take exactly one value, an integer of 0 or more
              price:
                description: The hourly price to use instead.
                type: string
                pattern: ^\d+(\.\d+)?$
              priceAdjustment:
                description: A signed amount or percentage to add to the price, such as +0.5 or -20%.
                type: string
                pattern: ^(\+\d*\.?\d+%?|-\d*\.?\d+|-(100|\d{1,2}(\.\d+)?)%)$
              capacity:
                description: Extended resources that these nodes also have.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
                x-kubernetes-validations:
                - rule: '![''cpu'', ''memory'', ''pods'', ''ephemeral-storage''].exists(name, name in self)'
                  message: an overlay cannot set cpu, memory, pods or ephemeral-storage
              weight:
                description: The heavier of two overlays wins.
                type: integer
                format: int32
                minimum: 1
                maximum: 10000
            x-kubernetes-validations:
            - rule: '!(has(self.price) && has(self.priceAdjustment))'
              message: give price or priceAdjustment, not both
          status:
            description: Whether the overlay is in force.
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
