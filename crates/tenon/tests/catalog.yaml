# The on-demand instance types that the cases choose from.
- name: c6a.large
  resources: {cpu: 2, memory: 4Gi, pods: 29, ephemeral-storage: 100Gi}
  offerings:
  - Price: 0.0765
    Requirements: &zones
    - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
- name: c6a.xlarge
  resources: {cpu: 4, memory: 8Gi, pods: 58, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.153, Requirements: *zones}]
- name: c6a.2xlarge
  resources: {cpu: 8, memory: 16Gi, pods: 58, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.306, Requirements: *zones}]
- name: c6a.4xlarge
  resources: {cpu: 16, memory: 32Gi, pods: 234, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.612, Requirements: *zones}]
- name: m6a.large
  resources: {cpu: 2, memory: 8Gi, pods: 29, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.0864, Requirements: *zones}]
- name: m6a.xlarge
  resources: {cpu: 4, memory: 16Gi, pods: 58, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.1728, Requirements: *zones}]
- name: m6a.2xlarge
  resources: {cpu: 8, memory: 32Gi, pods: 58, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.3456, Requirements: *zones}]
- name: m6a.4xlarge
  resources: {cpu: 16, memory: 64Gi, pods: 234, ephemeral-storage: 100Gi}
  offerings: [{Price: 0.6912, Requirements: *zones}]
