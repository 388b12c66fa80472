"""What the sources that listen on a port share: a process that receives, and the spool between it and the job."""
