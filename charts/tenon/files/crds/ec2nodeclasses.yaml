# Written by scripts/crds.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  scope: Cluster
  names:
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    singular: ec2nodeclass
    plural: ec2nodeclasses
    categories:
    - karpenter
    shortNames:
    - ec2nc
    - ec2ncs
  versions:
  - name: v1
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
    - name: Role
      type: string
      jsonPath: .spec.role
      priority: 1
    schema:
      openAPIV3Schema:
        description: Settings for nodes on EC2.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How instances are launched.
            type: object
            required:
            - amiSelectorTerms
            - securityGroupSelectorTerms
            - subnetSelectorTerms
            properties:
              amiSelectorTerms:
                description: 'Selects images: whatever any term selects.'
                type: array
                minItems: 1
                maxItems: 30
                items:
                  description: Selects what meets all its fields.
                  type: object
                  properties:
                    alias:
                      description: An EKS image, such as al2023@latest.
                      type: string
                      maxLength: 30
                      x-kubernetes-validations:
                      - rule: self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')
                        message: write FAMILY@VERSION, with one of al2, al2023, bottlerocket, windows2019, windows2022, windows2025
                      - rule: '!(self.split(''@'')[0] in [''windows2019'', ''windows2022'', ''windows2025'']) || self.split(''@'')[1]
                          == ''latest'''
                        message: Windows takes only latest
                    id:
                      description: The image's ID.
                      type: string
                      pattern: ami-[0-9a-z]+
                    name:
                      description: The image's name, in which * stands for anything.
                      type: string
                    owner:
                      description: An account, self or amazon. With a name, the default is self and amazon.
                      type: string
                    ssmParameter:
                      description: An SSM parameter that holds the image's ID.
                      type: string
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      maxProperties: 20
                      additionalProperties:
                        type: string
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag needs a key and a value
                x-kubernetes-validations:
                - rule: self.all(term, (has(term.alias) || has(term.id) || has(term.name) || has(term.ssmParameter) || has(term.tags)))
                  message: each term needs one of alias, id, name, ssmParameter, tags
                - rule: self.all(term, !((has(term.id) || has(term.alias)) && (has(term.tags) || has(term.name) || has(term.owner))))
                  message: id and alias cannot go with tags, name or owner
                - rule: self.all(term, !(has(term.id) && has(term.alias)))
                  message: id cannot go with alias
                - rule: size(self) == 1 || self.all(term, !has(term.alias))
                  message: an alias must be the only term
              subnetSelectorTerms:
                description: 'Selects subnets: whatever any term selects.'
                type: array
                minItems: 1
                maxItems: 30
                items:
                  description: Selects what meets all its fields.
                  type: object
                  properties:
                    id:
                      description: The subnet's ID.
                      type: string
                      pattern: subnet-[0-9a-z]+
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      maxProperties: 20
                      additionalProperties:
                        type: string
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag needs a key and a value
                x-kubernetes-validations:
                - rule: self.all(term, (has(term.id) || has(term.tags)))
                  message: each term needs one of id, tags
                - rule: self.exists(term, !(has(term.id) && (has(term.tags))))
                  message: id cannot go with tags
              securityGroupSelectorTerms:
                description: 'Selects security groups: whatever any term selects.'
                type: array
                minItems: 1
                maxItems: 30
                items:
                  description: Selects what meets all its fields.
                  type: object
                  properties:
                    id:
                      description: The group's ID.
                      type: string
                      pattern: sg-[0-9a-z]+
                    name:
                      description: The group's name.
                      type: string
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      maxProperties: 20
                      additionalProperties:
                        type: string
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag needs a key and a value
                x-kubernetes-validations:
                - rule: self.all(term, (has(term.id) || has(term.name) || has(term.tags)))
                  message: each term needs one of id, name, tags
                - rule: self.exists(term, !(has(term.id) && (has(term.name) || has(term.tags))))
                  message: id cannot go with name or tags
                - rule: self.exists(term, !(has(term.name) && (has(term.id) || has(term.tags))))
                  message: name cannot go with id or tags
              capacityReservationSelectorTerms:
                description: 'Selects capacity reservations: whatever any term selects.'
                type: array
                minItems: 0
                maxItems: 30
                items:
                  description: Selects what meets all its fields.
                  type: object
                  properties:
                    id:
                      description: The reservation's ID.
                      type: string
                      pattern: ^cr-[0-9a-z]+$
                    instanceMatchCriteria:
                      description: Which launches it accepts.
                      type: string
                      enum:
                      - open
                      - targeted
                    ownerID:
                      description: The account that owns it.
                      type: string
                      pattern: ^[0-9]{12}$
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      maxProperties: 20
                      additionalProperties:
                        type: string
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag needs a key and a value
                x-kubernetes-validations:
                - rule: self.all(term, (has(term.id) || has(term.instanceMatchCriteria) || has(term.tags)))
                  message: each term needs one of id, instanceMatchCriteria, tags
                - rule: self.exists(term, !(has(term.id) && (has(term.instanceMatchCriteria) || has(term.ownerID) || has(term.tags))))
                  message: id cannot go with instanceMatchCriteria or ownerID or tags
              placementGroupSelector:
                description: The placement group to launch into.
                type: object
                properties:
                  id:
                    description: Its ID.
                    type: string
                    pattern: ^pg-[0-9a-z]+$
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
                x-kubernetes-validations:
                - rule: has(self.id) != has(self.name)
                  message: give either id or name
              associatePublicIPAddress:
                description: Whether instances get a public address. The default is the subnet's.
                type: boolean
              connectionTracking:
                description: Seconds for which idle connections are tracked.
                type: object
                properties:
                  tcpEstablishedTimeout:
                    description: For established TCP connections.
                    type: integer
                    format: int32
                    minimum: 60
                    maximum: 432000
                  udpStreamTimeout:
                    description: For UDP streams.
                    type: integer
                    format: int32
                    minimum: 60
                    maximum: 180
                  udpTimeout:
                    description: For other UDP flows.
                    type: integer
                    format: int32
                    minimum: 30
                    maximum: 60
                x-kubernetes-validations:
                - rule: has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) || has(self.udpTimeout)
                  message: set a timeout
              ipPrefixCount:
                description: Address prefixes to assign to each interface.
                type: integer
                format: int32
                minimum: 0
              networkInterfaces:
                description: Replaces the one default interface.
                type: array
                maxItems: 150
                items:
                  description: One interface.
                  type: object
                  required:
                  - deviceIndex
                  - interfaceType
                  - networkCardIndex
                  properties:
                    deviceIndex:
                      description: Its place on the card.
                      type: integer
                      format: int32
                      minimum: 0
                    interfaceType:
                      description: Its type.
                      type: string
                      enum:
                      - interface
                      - efa-only
                    networkCardIndex:
                      description: Its card.
                      type: integer
                      format: int32
                      minimum: 0
                x-kubernetes-validations:
                - rule: size(self) == 0 || self.exists(a, a.networkCardIndex == 0 && a.deviceIndex == 0 && a.interfaceType
                    == 'interface')
                  message: device 0 of card 0 must be listed, with the type interface
                - rule: self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && (a.deviceIndex == b.deviceIndex
                    || (a.interfaceType == 'efa-only' && b.interfaceType == 'efa-only'))))
                  message: a card takes each device once, and one efa-only interface
              amiFamily:
                description: How the image is bootstrapped. The default is the alias's.
                type: string
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Windows2019
                - Windows2022
                - Windows2025
                - Custom
              blockDeviceMappings:
                description: Replaces the family's volumes.
                type: array
                maxItems: 50
                items:
                  description: One device.
                  type: object
                  properties:
                    deviceName:
                      description: Such as /dev/xvda.
                      type: string
                    ebs:
                      description: The volume.
                      type: object
                      properties:
                        deleteOnTermination:
                          description: Whether it goes with the instance.
                          type: boolean
                        encrypted:
                          description: Whether it is encrypted.
                          type: boolean
                        iops:
                          description: Operations per second.
                          type: integer
                          format: int64
                        kmsKeyID:
                          description: The key to encrypt it with.
                          type: string
                        snapshotID:
                          description: The snapshot to fill it from.
                          type: string
                        throughput:
                          description: MiB per second.
                          type: integer
                          format: int64
                        volumeInitializationRate:
                          description: MiB per second at which the snapshot is read.
                          type: integer
                          format: int32
                          minimum: 100
                          maximum: 300
                        volumeSize:
                          description: In Gi, G, Ti or T, rounded up to whole Gi.
                          type: string
                          pattern: ^(([1-9][0-9]{0,3}|[1-4][0-9]{4}|5[0-8][0-9]{3}|59000)Gi|([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-3][0-9]{3}|64000)G|([1-9]|[1-5][0-7]|58)?Ti|([1-9]|[1-5][0-9]|6[0-4])?T)$
                        volumeType:
                          description: Its type.
                          type: string
                          enum:
                          - standard
                          - io1
                          - io2
                          - gp2
                          - gp3
                          - sc1
                          - st1
                      x-kubernetes-validations:
                      - rule: has(self.volumeSize) || has(self.snapshotID)
                        message: give volumeSize or snapshotID
                      - rule: '!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)'
                        message: volumeInitializationRate needs snapshotID
                    rootVolume:
                      description: Whether it holds the kubelet's data.
                      type: boolean
                x-kubernetes-validations:
                - rule: size(self.filter(one, has(one.rootVolume) && one.rootVolume)) < 2
                  message: only one can be the root volume
              context:
                description: Passed to CreateFleet.
                type: string
              cpuOptions:
                description: The processor.
                type: object
                properties:
                  nestedVirtualization:
                    description: Whether guests can run.
                    type: string
                    enum:
                    - enabled
                    - disabled
              detailedMonitoring:
                description: Whether CloudWatch gets metrics every minute.
                type: boolean
              instanceProfile:
                description: An existing instance profile for the nodes.
                type: string
                minLength: 1
              instanceStorePolicy:
                description: Makes local disks back ephemeral storage.
                type: string
                enum:
                - RAID0
              kubelet:
                description: Fields of the kubelet's configuration.
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              metadataOptions:
                description: The instance metadata service.
                type: object
                properties:
                  httpEndpoint:
                    description: Whether it answers.
                    type: string
                    enum:
                    - enabled
                    - disabled
                    default: enabled
                  httpProtocolIPv6:
                    description: Whether it answers over IPv6.
                    type: string
                    enum:
                    - enabled
                    - disabled
                    default: disabled
                  httpPutResponseHopLimit:
                    description: How far tokens travel.
                    type: integer
                    format: int64
                    minimum: 1
                    maximum: 64
                    default: 1
                  httpTokens:
                    description: Whether it needs a session token.
                    type: string
                    enum:
                    - required
                    - optional
                    default: required
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
              role:
                description: The nodes' IAM role, for which an instance profile is made.
                type: string
                minLength: 1
              tags:
                description: Tags for everything that is launched.
                type: object
                additionalProperties:
                  type: string
                x-kubernetes-validations:
                - rule: self.all(key, !(key in ['', 'eks:eks-cluster-name', 'karpenter.k8s.aws/ec2nodeclass', 'karpenter.sh/nodeclaim',
                    'karpenter.sh/nodepool']) && !key.startsWith('kubernetes.io/cluster'))
                  message: a key cannot be empty, start with kubernetes.io/cluster, or be one of eks:eks-cluster-name, karpenter.k8s.aws/ec2nodeclass,
                    karpenter.sh/nodeclaim, karpenter.sh/nodepool
              userData:
                description: Merged with what the family needs to join the cluster.
                type: string
            x-kubernetes-validations:
            - rule: has(self.role) != has(self.instanceProfile)
              message: give either role or instanceProfile
            - rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
              message: give amiFamily or an alias
            - rule: '!has(self.amiFamily) || self.amiFamily == ''Custom'' || self.amiSelectorTerms.all(term, !has(term.alias)
                || ((!term.alias.startsWith(''al2@'') || self.amiFamily == ''AL2'') && (!term.alias.startsWith(''al2023@'')
                || self.amiFamily == ''AL2023'') && (!term.alias.startsWith(''bottlerocket@'') || self.amiFamily == ''Bottlerocket'')
                && (!term.alias.startsWith(''windows2019@'') || self.amiFamily == ''Windows2019'') && (!term.alias.startsWith(''windows2022@'')
                || self.amiFamily == ''Windows2022'') && (!term.alias.startsWith(''windows2025@'') || self.amiFamily == ''Windows2025'')))'
              message: amiFamily must be the alias's, or Custom
          status:
            description: What the spec was resolved to.
            type: object
            properties:
              amis:
                description: The newest first.
                type: array
                items:
                  description: An image.
                  type: object
                  required:
                  - id
                  - requirements
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    deprecated:
                      description: Whether its owner has deprecated it.
                      type: boolean
                    requirements:
                      description: The instance types that take it.
                      type: array
                      items:
                        description: A test of one label.
                        type: object
                        required:
                        - key
                        - operator
                        properties:
                          key:
                            description: The label.
                            type: string
                          operator:
                            description: How to test it.
                            type: string
                          values:
                            description: What to test it against.
                            type: array
                            items:
                              type: string
              capacityReservations:
                description: Those that are active.
                type: array
                items:
                  description: A capacity reservation.
                  type: object
                  required:
                  - availabilityZone
                  - id
                  - instanceMatchCriteria
                  - instanceType
                  - ownerID
                  properties:
                    availabilityZone:
                      description: Its zone.
                      type: string
                    endTime:
                      description: When it ends.
                      type: string
                      format: date-time
                    id:
                      description: Its ID.
                      type: string
                      pattern: ^cr-[0-9a-z]+$
                    instanceMatchCriteria:
                      description: Which launches it accepts.
                      type: string
                      enum:
                      - open
                      - targeted
                    instanceType:
                      description: What it holds.
                      type: string
                    interruptible:
                      description: Whether its owner can take it back.
                      type: boolean
                    ownerID:
                      description: The account that owns it.
                      type: string
                      pattern: ^[0-9]{12}$
                    reservationType:
                      description: Its kind.
                      type: string
                      enum:
                      - default
                      - capacity-block
                      default: default
                    state:
                      description: Whether its end is near.
                      type: string
                      enum:
                      - active
                      - expiring
                      default: active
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
              instanceProfile:
                description: The instance profile in use.
                type: string
              securityGroups:
                description: By ID.
                type: array
                items:
                  description: A security group.
                  type: object
                  required:
                  - id
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    name:
                      description: Its name.
                      type: string
              subnets:
                description: Those with the most free addresses first.
                type: array
                items:
                  description: A subnet.
                  type: object
                  required:
                  - id
                  - zone
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    zone:
                      description: Its zone.
                      type: string
                    zoneID:
                      description: Its zone's ID.
                      type: string
