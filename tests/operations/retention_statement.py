"""What ends the rows of every table. A test fails for a model that is not named here."""

BY_SETTING = {
    "GSHARE_AUDIT_LOG_DAYS": "audit.AuditEntry audit.Seal admin.LogEntry",
    "GSHARE_COLLECTED_WORK_DAYS": "collecting.Collection collecting.Submission collecting.SubmissionPiece",
    "GSHARE_CREDIT_REQUEST_DAYS": "credits.CreditRequest",
    "GSHARE_ENDED_TOKEN_DAYS": "accounts.ApiToken tenant_metrics.MetricsToken catalog.Boost",
    "GSHARE_HEALTH_HISTORY_DAYS": "health.Fault health.HealthEvent",
    "GSHARE_JOB_DAYS": """
        gpu_sessions.Dependency gpu_sessions.Job gpu_sessions.SavedSize gpu_sessions.Sweep projects.JobFiles
    """,
    "GSHARE_JOB_LOG_DAYS": "gpu_sessions.OutputPiece",
    "GSHARE_NOTIFICATION_DAYS": "notifications.Notification",
    "GSHARE_RECLAMATION_DAYS": "reaper.Reclamation",
    "GSHARE_TIMELINE_DAYS": "gpu_sessions.Event",
    "GSHARE_USAGE_HISTORY_DAYS": "reports.UsageHistory",
}

BY_NATURE = {
    "Kept for good: the ledger, and what bills and `check_ledger` refer to.": """
        credits.Transfer credits.Entry credits.Wallet gpu_sessions.Session gpu_sessions.Run gpu_sessions.Allocation
        gpu_sessions.Mount storage.Volume fleet.Cluster fleet.Node fleet.Device accounts.User catalog.Image
        lessons.Lesson bookings.Booking gpu_sessions.VolumePath
    """,
    "Kept for good: one small row for a rare event, which later decisions rest on.": """
        core.Restore tenant_metrics.NamespaceBinding reports.GroupMove onboarding.TermEnd
        gpu_sessions.OriginPort
    """,
    "Deleted by a sweep once they are of no use.": """
        core.IdempotencyKey sessions.Session gpu_sessions.ConnectLink notifications.WebhookMessage reaper.Watch
        lessons.ClassStart lessons.StartOutcome lessons.PlannedPause lessons.Hand lessons.ClassMessage
        gpu_sessions.Visit gpu_sessions.SessionShare
        reports.UsageReading onboarding.Invitation onboarding.Import personal.FormerValue signin.Attempt
        projects.Project projects.Piece projects.Setup projects.Holding projects.RunFolders
    """,
    "The present state of something else, so they do not grow with time.": """
        core.StoredSecret credits.Hold credits.Share fleet.StorageClass gpu_sessions.Reservation
        gpu_sessions.LearnedDemand reaper.ClusterWatch health.DeviceHealth health.NodeWatch health.XidWatch
        disks.WorkspaceDisk disks.VolumeDisk reports.TaskRecord reports.LedgerCheck tenant_metrics.Backend
        metric_delivery.Cursor onboarding.ImportedCredit signin.MappedMembership storage.PosixIdentity
        onboarding.ImportHabit
        onboarding.Departure auth.Permission contenttypes.ContentType account.EmailAddress signin.ClaimedRole
        operations.Checkup
    """,
    "Made and deleted by people.": """
        accounts.Organization accounts.Group accounts.Membership notifications.MutedTopic notifications.WebhookHost
        notifications.Webhook credits.Refill credits.Budget catalog.Offering catalog.Preset catalog.AllowedRegistry
        catalog.Policy personal.Variable personal.SshKey fleet.NodePool storage.VolumeShare storage.VolumeGrant
        metric_delivery.MetricAccess metric_delivery.AllowedHost signin.Identity signin.ClaimMapping mfa.Authenticator
        catalog.Restriction bookings.CalendarFeed lessons.OptOut
        session_templates.SessionTemplate session_templates.StarterFiles session_templates.TemplateSession
        session_templates.HeldGroup
    """,
    "Libraries' tables that gShare does not write to.": """
        auth.Group account.EmailConfirmation socialaccount.SocialApp socialaccount.SocialAccount
        socialaccount.SocialToken
    """,
}
