// Headless, as for production: no editor, no HTTP server, no calls home.
module.exports = {
    uiHost: "127.0.0.1",
    httpAdminRoot: false,
    httpNodeRoot: false,
    flowFile: "flows.json",
    credentialSecret: false,
    telemetry: {enabled: false, updateNotification: false},
    diagnostics: {enabled: false},
    externalModules: {autoInstall: false, palette: {allowInstall: false}},
    logging: {console: {level: "warn", metrics: false, audit: false}},
};
