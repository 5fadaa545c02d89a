# For `tenon run --scenario` or `tenon simulate -f`. It is not applied to the cluster.
apiVersion: tenon.dev/v1alpha1
kind: Scenario
metadata:
  name: spot-runs-short
spec:
  bootTime: 45s
  events:
    - {at: 5m, price: {capacityTypes: [spot], factor: 1.5}}
    - {at: 8m, unavailable: {capacityTypes: [spot], for: 5m}}
    - {at: 10m, interrupt: {capacityTypes: [spot], percent: 50}}
