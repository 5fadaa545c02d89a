# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kaitonodeclasses.kaito.sh
spec:
  group: kaito.sh
  scope: Cluster
  names:
    kind: KaitoNodeClass
    listKind: KaitoNodeClassList
    singular: kaitonodeclass
    plural: kaitonodeclasses
    categories:
    - karpenter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: The class that Kaito's claims name on Azure. It has no settings, and need not exist.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
          status:
            type: object
