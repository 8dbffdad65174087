from mhlab.analysis.job import Job as Job
from mhlab.analysis.job import Progress as Progress
