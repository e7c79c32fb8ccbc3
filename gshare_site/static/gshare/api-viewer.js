// The stock page starts the viewer from an inline script, which the content security policy forbids.

const viewer = document.getElementById("viewer");

SwaggerUIBundle({ domNode: viewer, url: viewer.dataset.schema, deepLinking: true, validatorUrl: null });
