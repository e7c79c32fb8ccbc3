// The stock page starts the viewer from an inline script, which the content security policy forbids.

const viewer = document.getElementById("viewer");

// No deep links, which would put a link inside each operation's button.
SwaggerUIBundle({ domNode: viewer, url: viewer.dataset.schema, deepLinking: false, validatorUrl: null });
