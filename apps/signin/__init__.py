"""Single sign-on through OpenID Connect, and codes from an authenticator app."""
