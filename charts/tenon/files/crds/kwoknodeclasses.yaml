# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kwoknodeclasses.karpenter.kwok.sh
spec:
  group: karpenter.kwok.sh
  scope: Cluster
  names:
    kind: KWOKNodeClass
    listKind: KWOKNodeClassList
    singular: kwoknodeclass
    plural: kwoknodeclasses
    categories:
    - karpenter
    shortNames:
    - kwoknc
    - kwokncs
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: Settings for simulated nodes.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How the nodes behave.
            type: object
            properties:
              nodeRegistrationDelay:
                description: How long after its launch a node appears.
                type: string
                pattern: ^([0-9]+[hms])+$
          status:
            description: Ready from the start, as there is nothing to resolve.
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
            default:
              conditions:
              - type: Ready
                status: 'True'
                reason: Ready
                message: ''
                lastTransitionTime: '2024-01-01T01:01:01Z'
