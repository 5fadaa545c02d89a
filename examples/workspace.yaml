# A chat model for Kaito to serve: tenon plan -f examples/workspace.yaml
apiVersion: kaito.sh/v1beta1
kind: Workspace
metadata:
  name: chat
resource:
  instanceType: g6.12xlarge
  labelSelector:
    matchLabels: {app: chat}
inference:
  preset:
    name: qwen2.5-coder-32b-instruct
  config: chat-settings
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: chat-settings
data:
  inference_config.yaml: |
    vllm:
      max-model-len: 8192
