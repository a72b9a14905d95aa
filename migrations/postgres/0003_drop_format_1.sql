-- Ends the upgrade to format 2. It is run only once every notification has been copied.

DROP TABLE format1_names;
DROP TABLE format1_notifications;
DROP TABLE format1_history;
DROP TABLE format1_contents;
DROP TABLE format1_requests;
DROP TABLE upgrade_progress;
