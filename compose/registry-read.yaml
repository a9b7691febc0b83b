version: 0.1
log:
  level: error
  accesslog: {disabled: true}
http:
  addr: :5000
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry}
  cache: {blobdescriptor: inmemory}
  maintenance:
    readonly: {enabled: true}
    uploadpurging: {enabled: false}
