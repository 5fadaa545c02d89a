apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
# Renders pages. It must survive the loss of a zone.
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 24
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: storefront}
      containers:
        - name: storefront
          image: shop.example/storefront:1
          resources:
            requests: {cpu: 750m, memory: 1Gi}
---
# Serves products and prices.
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: shop}
spec:
  replicas: 18
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: catalog}
      containers:
        - name: catalog
          image: shop.example/catalog:1
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
---
# Small and stateless.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  replicas: 12
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: cart
          image: shop.example/cart:1
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
# No two on one machine.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: checkout}
      containers:
        - name: checkout
          image: shop.example/checkout:1
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
# Holds its index in memory.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 6
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: shop.example/search:1
          resources:
            requests: {cpu: "1", memory: 7Gi}
---
# Its image is built for x86 only.
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommendations, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: recommendations}
  template:
    metadata:
      labels: {app: recommendations}
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        - name: recommendations
          image: shop.example/recommendations:1
          resources:
            requests: {cpu: "2", memory: 3Gi}
---
# Resizes product photos.
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails, namespace: shop}
spec:
  replicas: 6
  selector:
    matchLabels: {app: thumbnails}
  template:
    metadata:
      labels: {app: thumbnails}
    spec:
      nodeSelector: {shop.example/tier: background}
      tolerations:
        - {key: shop.example/tier, value: background, effect: NoSchedule}
      containers:
        - name: thumbnails
          image: shop.example/thumbnails:1
          resources:
            requests: {cpu: 1800m, memory: 2Gi}
---
# Sends order confirmations.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: mailer}
  template:
    metadata:
      labels: {app: mailer}
    spec:
      nodeSelector: {shop.example/tier: background}
      tolerations:
        - {key: shop.example/tier, value: background, effect: NoSchedule}
      containers:
        - name: mailer
          image: shop.example/mailer:1
          resources:
            requests: {cpu: 200m, memory: 512Mi}
