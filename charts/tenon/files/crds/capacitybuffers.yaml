# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    singular: capacitybuffer
    plural: capacitybuffers
    categories:
    - autoscaling
    shortNames:
    - cb
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Strategy
      type: string
      jsonPath: .spec.provisioningStrategy
    - name: PodTemplate
      type: string
      jsonPath: .status.podTemplateRef.name
    - name: Replicas
      type: integer
      jsonPath: .status.replicas
    - name: ConditionsType
      type: string
      jsonPath: .status.conditions[*].type
    - name: ConditionsStatus
      type: string
      jsonPath: .status.conditions[*].status
    - name: ConditionsReason
      type: string
      jsonPath: .status.conditions[*].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Spare room for pods yet to come.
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
            description: The shape and number of the spare units.
            type: object
            properties:
              podTemplateRef:
                description: The PodTemplate that shapes one unit.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
              scalableRef:
                description: The workload whose pods shape one unit.
                type: object
                required:
                - kind
                - name
                properties:
                  apiGroup:
                    description: Its API group.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                    minLength: 1
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
              replicas:
                description: The number of units.
                type: integer
                format: int32
                minimum: 0
              percentage:
                description: The number of units, as a share of the workload's replicas.
                type: integer
                format: int32
                minimum: 0
              limits:
                description: The most that all units may request, by resource.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              provisioningStrategy:
                description: How the room is kept.
                type: string
                default: buffer.x-k8s.io/active-capacity
            x-kubernetes-validations:
            - rule: has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)
              message: a template needs replicas or limits
            - rule: '!has(self.scalableRef) || !has(self.podTemplateRef)'
              message: give podTemplateRef or scalableRef, not both
          status:
            description: What the spec was resolved to.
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
              podTemplateRef:
                description: The PodTemplate that shapes one unit.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
              podTemplateGeneration:
                description: The PodTemplate's generation when it was last read.
                type: integer
                format: int64
              replicas:
                description: The number of units.
                type: integer
                format: int32
              provisioningStrategy:
                description: The strategy in use.
                type: string
