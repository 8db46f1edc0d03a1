# Copy to /etc/dovecot/, then compile it: sievec /etc/dovecot/kitcat-mail.sieve
#
# Files a message in the folder that kitcat-mail chose. It runs after the user's own script, and
# only for mail that this left in the inbox. If the folder cannot be made, the mail stays there.
require ["fileinto", "mailbox", "variables"];

if header :matches "X-KitCat-Folder" "?*" {
  set "folder" "${0}";
  # A folder that is itself called kitcat-mail must not be taken for the namespace of that name.
  if allof (not string :matches "${folder}/" "kitcat-mail/*", mailboxexists "${folder}") {
    fileinto "${folder}";
    stop;
  }
  # Below kitcat-mail/ are the same folders, and there / nests whatever the site's separator is.
  # Until Dovecot has read the matching 95-kitcat-mail.conf, that would be a new folder's name.
  if mailboxexists "kitcat-mail/INBOX" {
    set "root" "kitcat-mail/";
  }
  # Maildir++ allows no dot in a new name, so comp.graphics is made as comp/graphics.
  if allof (header :matches "X-KitCat-Folder-Nested" "?*", not mailboxexists "${root}${folder}") {
    set "folder" "${0}";
  }
  # Clients can open a folder inside the inbox only if it is spelt in capitals.
  if string :comparator "i;ascii-casemap" :matches "${folder}" "inbox/*" {
    set "folder" "INBOX/${1}";
  }
  fileinto :create "${root}${folder}";
}
