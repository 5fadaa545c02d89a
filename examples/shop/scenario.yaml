# The morning of a sale: browsing picks up, the sale opens, and orders follow.
apiVersion: tenon.dev/v1alpha1
kind: Scenario
metadata:
  name: sale
spec:
  duration: 4h
  bootTime: 45s
  events:
    - {at: 30m, scale: {kind: Deployment, namespace: shop, name: thumbnails, replicas: 30}}
    - {at: 1h, scale: {kind: Deployment, namespace: shop, name: storefront, replicas: 48}}
    - {at: 1h, scale: {kind: Deployment, namespace: shop, name: search, replicas: 12}}
    - {at: 2h, scale: {kind: Deployment, namespace: shop, name: storefront, replicas: 150}}
    - {at: 2h, scale: {kind: Deployment, namespace: shop, name: catalog, replicas: 72}}
    - {at: 2h, scale: {kind: Deployment, namespace: shop, name: recommendations, replicas: 14}}
    - {at: 2h15m, scale: {kind: Deployment, namespace: shop, name: cart, replicas: 60}}
    - {at: 2h15m, scale: {kind: Deployment, namespace: shop, name: checkout, replicas: 12}}
    - {at: 2h30m, scale: {kind: Deployment, namespace: shop, name: mailer, replicas: 24}}
