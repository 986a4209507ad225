-- For the Compose stack, in psql: the roles of roles.sql get the server's own password.
\getenv password POSTGRES_PASSWORD
ALTER ROLE starfeed_owner PASSWORD :'password';
ALTER ROLE starfeed_worker PASSWORD :'password';
ALTER ROLE starfeed_analyst PASSWORD :'password';
